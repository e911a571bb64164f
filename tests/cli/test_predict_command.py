import csv
import io
from pathlib import Path

import numpy as np
import pytest

import curvewise as cw


def printed(run):
    assert run.status == 0, run.err
    header, *rows = csv.reader(io.StringIO(run.out))
    return header, np.array(rows).T


@pytest.fixture
def fit(curvewise):
    curvewise("fit calibration.csv --sigma sigma -m poly:2 --save fit.json")
    return cw.fit("temperature", "voltage", "poly:2", sigma="sigma", data="calibration.csv")


@pytest.mark.parametrize("where", ["--at=-10,20 --at 50", "--grid -10 50 3"])
def test_the_band_is_printed_with_every_digit(curvewise, fit, where):
    header, columns = printed(curvewise(f"predict fit.json {where} --level 0.9"))
    band = fit.band([-10, 20, 50], 0.9)
    assert header == ["temperature", "voltage", "sd", "lower", "upper"]
    assert (columns[1:].astype(float) == [band.mean, band.sd, band.lower, band.upper]).all()


def test_a_file_gives_x_by_name_and_keeps_its_empty_rows(curvewise, fit):
    Path("new.csv").write_text("s,Temperature\n0.1,10\n0.2,\n0.3,30\n")
    columns = printed(curvewise("predict fit.json new.csv --of data --sigma s"))[1].astype(float)
    assert columns[2, ::2] == pytest.approx(fit.band([10, 30], of="data", sigma=[0.1, 0.3]).sd)
    assert np.isnan(columns[1, 1])


def test_a_file_in_another_unit_is_refused(curvewise):
    curvewise("fit decay.csv -m poly:1 --save fit.json")
    Path("new.csv").write_text("t (ms)\n100\n200\n")
    run = curvewise("predict fit.json new.csv")
    assert (run.status, run.out) == (2, "") and "not converted" in run.err


def test_dates_go_in_and_come_out(curvewise):
    cw.fit(np.datetime64("2024-01-01") + np.arange(3), [1, 3, 5], "poly:1").save("fit.json")
    columns = printed(curvewise("predict fit.json --grid 2024-01-11 2024-01-13 3"))[1]
    assert columns[0].tolist() == ["2024-01-11", "2024-01-12", "2024-01-13"]
    assert columns[1].astype(float) == pytest.approx([21, 23, 25])


def test_a_saved_stream_predicts_from_several_columns(curvewise):
    stream = cw.Stream("linear")
    stream.add([[0, 0], [1, 0], [0, 1], [1, 1]], [1, 3, 4, 6])
    stream.save("stream.json")
    columns = printed(curvewise("predict stream.json --at 2,2 --at 0,3"))[1]
    assert columns[2].astype(float) == pytest.approx([11, 10])


def test_every_group_is_answered_unless_one_is_chosen(curvewise):
    cw.fit([0, 1, 2] * 2, [0, 1, 2, 0, 2, 4], "poly:1", sigma=0.1, groups=list("aaabbb")).save(
        "fit.json"
    )
    header, columns = printed(curvewise("predict fit.json --at 3"))
    assert header[0] == "group" and columns[0].tolist() == ["a", "b"]
    assert columns[2].astype(float) == pytest.approx([3, 6])
    columns = printed(curvewise("predict fit.json --invert 3 --group b"))[1]
    assert columns[0, 0] == "x where y is 3 [b]" and float(columns[1, 0]) == pytest.approx(1.5)


def test_a_saved_calibration_is_inverted(curvewise, fit):
    columns = printed(curvewise("predict fit.json --invert 1,2 --new-sigma 0.005"))[1]
    assert fit(columns[1].astype(float)) == pytest.approx([1, 2])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit.json", "--at"),
        ("fit.json --at one", "needs a number"),
        ("fit.json --at 2024-01-01", "dates"),
        ("fit.json --at 1 --of data", "sigma"),
        ("fit.json decay.csv", "no column 'temperature'"),
        ("decay.csv --at 1", "not a saved fit"),
    ],
)
def test_bad_input_is_named(curvewise, fit, line, message):
    run = curvewise(f"predict {line}")
    assert (run.status, run.out) == (2, "") and message in run.err


def test_one_end_of_a_grid_may_have_a_time_zone(curvewise):
    curvewise("fit seasons.csv -m line --save line.json")
    plain = curvewise("predict line.json --grid 2016-01-01 2016-01-03 3")
    assert curvewise("predict line.json --grid 2016-01-01T01:00+01:00 2016-01-03 3") == plain


def test_advice_on_noise_names_the_option(curvewise):
    run = curvewise("fit counts.csv -m line --trials 1000.0 --format csv")
    assert "use --noise binomial,ar1." in run.err
