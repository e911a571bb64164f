import json
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from curvewise.cli import main


@pytest.fixture(autouse=True)
def points(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("points.csv").write_text("kind,x,y\n=a,0,1\n=a,1,3\nb,2,4\nb,3,8\nb,4,9\nb,5,\n")


def test_it_uses_the_columns_of_numbers(capsys):
    assert main(["pca", "points.csv", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["names"], result["n"], result["dropped"]) == (["x", "y"], 5, 1)
    assert result["explained"][0] == pytest.approx(0.993904, abs=5e-7)


def test_scores_and_plot(capsys):
    line = "pca points.csv -c 2-3 -k 1 --scale --groups kind --scores s.csv --plot p.png"
    assert main(line.split()) == 0
    assert "centred and scaled" in capsys.readouterr().out
    scores = pd.read_csv("s.csv")
    assert list(scores) == ["kind", "PC1"]
    assert not scores["kind"][0].startswith("=")
    assert_allclose(scores["PC1"].var(), 1 + 21 / (10 * 46) ** 0.5)
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-k 3", "at most 2"),
        ("-k some", "'auto'"),
        ("-c kind,x", "kind"),
        ("-c x,x", "distinct"),
        ("--scores points.csv", "overwrite"),
    ],
)
def test_bad_requests_get_one_line(capsys, words, message):
    assert main(["pca", "points.csv", *words.split()]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
