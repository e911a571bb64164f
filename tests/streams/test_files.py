import gzip
import io
import os
import sys

import numpy as np
import pytest

import curvewise as cw
from curvewise.data.tables import scan, storage, text
from curvewise.present import progress
from curvewise.streams import blocks, sources
from curvewise.streams.files import FileSource

COUNT = 3000


@pytest.fixture(autouse=True)
def every_file_is_large(monkeypatch):
    monkeypatch.setattr(sources, "LARGE_BYTES", 0)
    monkeypatch.setattr(storage, "CHUNK_BYTES", 2**13)
    monkeypatch.setattr(text, "FAST_PATH_BYTES", 2**10)


@pytest.fixture
def passes(monkeypatch):
    made, fold_blocks = [], FileSource.fold_blocks
    monkeypatch.setattr(FileSource, "fold_blocks", lambda *a: made.append(1) or fold_blocks(*a))
    return made


@pytest.fixture
def columns(rng):
    t = np.sort(rng.uniform(0, 10, COUNT))
    sigma = rng.uniform(0.05, 0.1, COUNT)
    y = 4 * np.exp(-t / 3) + 0.5 + sigma * rng.normal(size=COUNT)
    y[::97] = y[1000:1400] = np.nan
    return {"t": t, "stamp": 1.7e9 + t, "y": y, "dy": sigma}


def write(path, columns, rows=slice(None)):
    lines = zip(*(column[rows].tolist() for column in columns.values()), strict=True)
    body = "".join(",".join(map(str, line)) + "\n" for line in lines)
    path.write_text("Simulated\n\n" + ",".join(columns).replace("y,", "y (V),") + "\n" + body)
    return path


def assert_same(fit, batch, tolerance=1e-9):
    assert not fit.rows.in_memory
    assert (fit.n, fit.dropped, fit.names) == (batch.n, batch.dropped, batch.names)
    assert (abs(fit.params - batch.params) <= tolerance * (abs(batch.params) + batch.stderr)).all()
    assert fit.stderr == pytest.approx(batch.stderr, rel=tolerance, abs=0)
    assert fit.rss == pytest.approx(batch.rss, rel=tolerance)
    assert fit.log_evidence == pytest.approx(batch.log_evidence, rel=tolerance)


@pytest.mark.parametrize(
    ("x", "model", "options", "count"),
    [
        ("t", "poly:9", {}, 1),
        ("t", "line", {"sigma": "dy"}, 1),
        ("stamp", "poly:5", {"sigma": "dy"}, 1),
        ("stamp", "poly:5", {"sigma": 0.07, "prior": "auto"}, 1),
        (["t", "dy"], cw.Linear(), {"prior": cw.Ridge(2.0)}, 1),
        ("t", cw.Fourier(2, 7) + cw.Polynomial(2), {}, 1),
        ("t", cw.Functions(np.sqrt, np.cos), {}, 1),
        ("t", cw.Splines(12, span=(0, 10)), {"sigma": "dy"}, 1),
        ("stamp", cw.Splines(12), {}, 2),
        ("t", cw.Gaussians(6), {"prior": "auto"}, 2),
    ],
)
def test_a_basis_gives_the_batch_fit_in_few_passes(
    tmp_path, columns, passes, x, model, options, count
):
    fit = cw.fit(x, "y", model, data=write(tmp_path / "run.csv", columns), **options)
    assert_same(fit, cw.fit(x, "y", model, data=columns, **options))
    assert "V" in str(fit)
    assert fit.to_dict()["n"] == fit.n
    assert len(passes) == count


def test_a_formula_gives_the_batch_fit(tmp_path, columns, monkeypatch):
    monkeypatch.setattr(blocks, "_SEARCH_SAMPLE", 500)
    arguments = "t", "y", "a*exp(-t/tau) + c"
    fit = cw.fit(*arguments, sigma="dy", data=write(tmp_path / "run.csv", columns))
    assert_same(fit, cw.fit(*arguments, sigma="dy", data=columns))


@pytest.mark.parametrize("x", ["t", "stamp", ["t", "dy"]])
def test_the_automatic_curve_does_not_load_the_rows(tmp_path, columns, passes, monkeypatch, x):
    monkeypatch.setattr(sources, "FEW_ROWS", 0)
    monkeypatch.setattr(blocks, "MAX_LOADED_BYTES", 0)
    monkeypatch.setattr(storage, "CHUNK_BYTES", 2**18)
    columns = {name: np.tile(column, 7) for name, column in columns.items()}
    columns["y"] += np.random.default_rng(1).normal(0, 0.05, 7 * COUNT)
    fit = cw.fit(x, "y", sigma="dy", data=write(tmp_path / "run.csv", columns))
    batch = cw.fit(x, "y", sigma="dy", data=columns)
    points = batch.rows.x[::500]
    assert fit(points) == pytest.approx(batch(points), rel=1e-8)
    assert fit.band(points).sd == pytest.approx(batch.band(points).sd, rel=1e-6)
    assert fit.to_dict()["rss"] == pytest.approx(batch.rss, rel=1e-9)
    assert "not checked" in str(fit)
    assert len(passes) == 3


def test_a_glob_of_plain_and_compressed_files(tmp_path, columns):
    for i, rows in enumerate(np.array_split(np.arange(COUNT)[::-1], 3)):
        path = write(tmp_path / f"run{i}.csv", columns, rows)
    path.write_bytes(gzip.compress(path.read_bytes()))
    table = scan(tmp_path / "run*.csv")
    fit = cw.fit("stamp", "y", "poly:4", data=table)
    assert_same(fit, cw.fit("stamp", "y", "poly:4", data=columns))
    assert "3 files, 3,000 rows" in table.description


@pytest.mark.parametrize(("order", "count"), [(1, 1), (-1, 2)])
def test_dates_count_from_the_earliest(tmp_path, columns, passes, order, count):
    days = np.datetime64("2024-01-01T00:00:00") + (columns["t"] * 86400).astype("m8[s]")
    dated = {"when": days[::order], "y": columns["y"], "dy": columns["dy"]}
    model = cw.Polynomial(2) + cw.Fourier(1, 3)
    fit = cw.fit("when", "y", model, data=write(tmp_path / "log.csv", dated))
    assert_same(fit, cw.fit("when", "y", model, data=dated))
    assert (fit.model.origin, len(passes)) == (days[0], count)


def test_a_posterior_carries_over_to_a_large_file(tmp_path, columns):
    first = cw.fit(columns["t"][:900], columns["y"][:900], "poly:3", sigma=0.1)
    options = {"sigma": 0.1, "prior": first.posterior}
    fit = cw.fit("t", "y", "poly:3", data=write(tmp_path / "run.csv", columns), **options)
    assert_same(fit, cw.fit("t", "y", "poly:3", data=columns, **options))


def test_a_sample_is_spread_over_the_whole_file(tmp_path, columns):
    rows = cw.fit("t", "y", "poly:1", data=write(tmp_path / "run.csv", columns)).rows.sample(1000)
    present = columns["t"][~np.isnan(columns["y"])]
    assert len(set(rows.x)) == 1000
    assert np.isin(rows.x, present).all()
    shares = np.searchsorted(present, np.sort(rows.x)) / len(present)
    assert np.abs(shares - np.linspace(0, 1, 1000)).max() < 0.06


def test_residuals_load_the_rows_if_there_is_room(tmp_path, columns, monkeypatch):
    path = write(tmp_path / "run.csv", columns)
    expected = cw.fit("t", "y", "poly:1", data=columns).residuals
    assert cw.fit("t", "y", "poly:1", data=path).residuals == pytest.approx(expected, nan_ok=True)
    monkeypatch.setattr(blocks, "MAX_LOADED_BYTES", 10_000)
    with pytest.raises(cw.InputError, match="rows in memory"):
        _ = cw.fit("t", "y", "poly:1", data=path).residuals
    with pytest.raises(cw.InputError, match="rows in memory"):
        cw.fit("t", "y", "poly:1", data=path, noise="robust")


def test_a_file_that_changed_is_not_used_again(tmp_path, columns):
    fit = cw.fit("t", "y", "poly:1", data=(path := write(tmp_path / "run.csv", columns)))
    os.utime(path, (0, 0))
    with pytest.raises(cw.InputError, match="has changed"):
        _ = fit.residuals


@pytest.mark.parametrize(("cell", "cause"), [("inf", "finite"), ("oops", "not a number")])
def test_a_flaw_deep_in_a_file_is_refused_with_its_line(tmp_path, columns, cell, cause):
    columns["y"] = columns["y"].astype(object)
    columns["y"][2000] = cell
    with pytest.raises(cw.InputError, match=cause) as refusal:
        cw.fit("t", "y", "poly:1", data=write(tmp_path / "run.csv", columns))
    assert "run.csv, line 2004" in str(refusal.value)


def test_a_file_with_no_complete_row_is_refused(tmp_path, columns):
    columns["y"][:] = np.nan
    with pytest.raises(cw.InputError, match="no rows"):
        cw.fit("t", "y", "poly:1", data=write(tmp_path / "run.csv", columns))


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(tmp_path, columns, monkeypatch, terminal):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.chdir(tmp_path)
    cw.fit("t", "y", "poly:1", data=write(tmp_path / "[red]run.csv", columns).name)
    assert ("[red]run.csv" in screen.getvalue()) == ("100%" in screen.getvalue()) == terminal
