"""`fit --by`, and readings from a file."""

import csv
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest

import curvewise as cw

PLATE = "fit plate.csv --by drug --noise normal"


def rows_of(run):
    assert run.status == 0, run.err
    return list(csv.DictReader(io.StringIO(run.out)))


def test_a_plate_becomes_a_table(curvewise):
    rows = rows_of(curvewise(f"{PLATE} -m hill --show ec50 --derive span=top-bottom --format csv"))
    fits = cw.fit_many("dose", "viability", "hill", data="plate.csv", by="drug", noise="normal")
    assert [row["drug"] for row in rows] == list("ABCDEF")
    assert float(rows[0]["ec50_upper"]) == pytest.approx(fits["A"]["ec50"].upper, rel=1e-3)
    assert float(rows[0]["span"]) == pytest.approx(0.95, abs=0.1)
    assert rows[5]["ec50"] == "> 10"


def test_each_curve_gets_its_own_file_and_record(curvewise):
    run = curvewise(f"{PLATE} -m line --json --save 'fit-{{}}.json'")
    assert json.loads(run.out)[2]["params"] == cw.load("fit-C.json").params.tolist()


def test_many_panels_go_on_the_pages_of_a_pdf(curvewise):
    lines = (f"{well},{x},{x + (x * well) % 3}" for well in range(31) for x in range(4))
    Path("wells.csv").write_text("well,x,y\n" + "\n".join(lines))
    assert "2 pages" in curvewise("fit wells.csv --by well -m line --plot wells.png").err
    assert curvewise("fit wells.csv --by well -m line --plot wells.pdf").status == 0
    assert len(re.findall(rb"/Type /Page\b", Path("wells.pdf").read_bytes())) == 2


def test_a_file_of_readings_is_inverted(curvewise):
    Path("samples.csv").write_text("id,voltage\n=a,1.5\nc,\nb,99\n")
    curvewise("fit calibration.csv -m poly:2 --save line.json")
    rows = rows_of(curvewise("predict line.json samples.csv --invert voltage"))
    assert float(rows[0]["temperature"]) == pytest.approx(cw.load("line.json").invert(1.5).value)
    assert [row["reason"] for row in rows] == ["", "missing", "above the curve"]
    assert not rows[0]["id"].startswith("=")


def test_each_curve_is_convolved(curvewise):
    t = np.linspace(0, 20, 80)
    pulse = np.exp(-((t - 3) ** 2))
    curves = [np.convolve(pulse / pulse.sum(), np.exp(-t / tau))[:80] for tau in (2, 4)]
    table = np.c_[np.tile(t, 2), np.concatenate(curves), np.repeat([2, 4], 80)]
    np.savetxt("decays.csv", table, "%.5g")
    np.savetxt("pulse.csv", np.c_[t, pulse])
    run = curvewise("fit decays.csv --by 3 -m 'a*exp(-x/tau)' --convolve pulse.csv --format csv")
    assert [float(row["tau"]) for row in rows_of(run)] == pytest.approx([2, 4], rel=0.01)
