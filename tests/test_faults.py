"""Small simulated inputs on which other fitting tools go wrong."""

import json

import numpy as np
import pandas as pd
import pytest

import curvewise as cw

NUMERIC = """float32-series float32-lmfit uint8-powers epoch-s-cubic quartic-0-1000
    polynomial-domain constant-y absolute-sigma weights-convention tiny-units-bounds peak-no-start
    start-on-bound start-nearly-zero masked-sentinels bayes-large-y bayes-small-y offset-x-stream"""


@pytest.fixture(scope="module")
def cases(public_data):
    return {case["id"]: case for case in json.loads((public_data / "faults.json").read_text())}


def fitted(case, **options):
    x = np.array(case["x"], dtype=case.get("dtype", float))
    y_type = float if "dtype_applies_to" in case else case.get("dtype", float)
    y = np.array(case["y"], dtype=y_type)
    if "y_mask" in case:
        y = np.ma.array(y, mask=case["y_mask"])
    if "x_index" in case:
        x, y = pd.Series(x, case["x_index"]), pd.Series(y, case["y_index"])
    given = {name: case[name] for name in ("sigma", "start", "bounds") if name in case}
    return cw.fit(x, y, case["model"], **given, **options)


def codes(fit):
    return {finding.code for finding in fit.findings}


@pytest.mark.parametrize("name", NUMERIC.split())
def test_numbers_are_right(cases, name):
    fit, expected = fitted(cases[name]), cases[name]["expect"]
    close = {"rel": expected["rtol"], "abs": expected.get("atol", 0)}
    for found, key in ((fit.params, "params"), (fit.stderr, "stderr")):
        assert dict(zip(fit.names, found, strict=True)) == pytest.approx(expected[key], **close)
    assert fit.rss == pytest.approx(expected["rss"], **close)


@pytest.mark.parametrize("name", ["bayes-large-y", "bayes-small-y"])
def test_the_automatic_prior_has_no_units(cases, name):
    plain, bayesian = fitted(cases[name]), fitted(cases[name], prior="auto")
    assert (abs(bayesian.params - plain.params) < 0.2 * plain.stderr).all()


def test_dates_count_in_days_from_the_first(cases):
    fit, expected = fitted(cases["datetime-line"]), cases["datetime-line"]["expect"]
    assert fit["c1"].value == pytest.approx(86400 * expected["params"]["c1"], rel=1e-6)
    assert fit(np.datetime64("2024-03-01")) == pytest.approx(fit["c0"].value)


def test_a_missing_x_is_dropped_and_counted(cases):
    fit = fitted(cases["nan-in-x"])
    assert fit.dropped == 1
    assert np.flatnonzero(np.isnan(fit.residuals)).tolist() == [4]


@pytest.mark.parametrize(
    ("name", "words"),
    [("pandas-index-order", "indexes of x and y differ"), ("sigma-zero", "positive.*row 0")],
)
def test_unusable_input_is_refused(cases, name, words):
    with pytest.raises(cw.InputError, match=words):
        fitted(cases[name])


@pytest.mark.parametrize(
    ("name", "undetermined"),
    [
        ("constant-x", {"c0", "c1"}),
        ("redundant-parameters", {"a", "b"}),
        ("step-unbounded-slope", {"k", "x0"}),
    ],
)
def test_what_is_undetermined_has_infinite_error(cases, name, undetermined):
    fit = fitted(cases[name])
    assert set(np.array(fit.names)[np.isinf(fit.stderr)]) == undetermined
    assert "unidentified" in codes(fit)


def test_a_parameter_on_its_bound_is_flagged(cases):
    fit = fitted(cases["optimum-on-bound"])
    assert fit.params == pytest.approx([0, 0.48456826110344825])
    assert "at_bound" in codes(fit)
