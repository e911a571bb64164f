"""Several responses and differential equations on the command line. The file is simulated."""

import json
from pathlib import Path

import pytest

import curvewise as cw

CHAIN = "A' = -k1*A; B' = k1*A - k2*B; B(0) = 0"
CLOSED = "A = A0*exp(-k1*t); B = A0*k1/(k2 - k1)*(exp(-k1*t) - exp(-k2*t))"


@pytest.mark.parametrize("model", [CHAIN, CLOSED, f"{CHAIN}; y = B"])
def test_the_rates_are_found_and_the_saved_fit_predicts(curvewise, model):
    column = "-y B" * ("y =" in model)
    assert curvewise(f'fit reaction.csv {column} -m "{model}" --save fit.json').status == 0
    fit = cw.load("fit.json")
    assert [fit[n].value for n in ("k1", "k2", "A0")] == pytest.approx([0.15, 0.04, 20], 0.05)
    lines = curvewise("predict fit.json --at 0").out.splitlines()
    assert [line.split(",")[0] for line in lines[1:]] == (["0.0"] if column else ["A", "B"])


def test_mechanisms_are_compared_and_mistakes_are_named(curvewise):
    second_order = CHAIN.replace("k1*A", "k1*A^2")
    run = curvewise(f'compare reaction.csv -m "{second_order}" -m "{CHAIN}" --save best.json')
    assert run.status == 0
    with open("best.json") as file:
        assert json.load(file)["model"]["rates"][0] == "-k1*A"
    assert "No column is called U or V" in curvewise("fit reaction.csv -m \"U' = V; V' = k\"").err


@pytest.mark.parametrize("y", ["source,T", "B=3,A=source", "B=T"])
def test_columns_with_other_names_hold_the_states(curvewise, y):
    Path("run.csv").write_text(Path("reaction.csv").read_text().replace("t,A,B", "b,source,T"))
    expected = curvewise(f'fit reaction.csv -y {"A,B" if "," in y else "B"} -m "{CHAIN}" --json')
    found = curvewise(f'fit run.csv -y {y} -m "{CHAIN}" --json')
    assert json.loads(found.out)["params"] == pytest.approx(json.loads(expected.out)["params"])
    # The state B is not the column b, which is x; and the file's own order says nothing.
    assert "-y A=2" in curvewise(f'fit run.csv -m "{CHAIN}"').err
    assert "-y A=source" in curvewise(f'fit run.csv -y all -m "{CHAIN}"').err
