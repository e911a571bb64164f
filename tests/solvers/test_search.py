import numpy as np
import pytest

import curvewise as cw
from benchmarks.formula_suite import FAMILIES, shortfall, simulate
from curvewise.models.formula import Formula

X = np.linspace(0, 10, 120)
NOISE = np.random.default_rng(0).normal(0, 0.01, 120)


def test_a_slice_of_the_generated_suite():
    trials = [(name, seed) for name in FAMILIES for seed in (1000, 1001)]
    missed = [trial for trial in trials if shortfall(simulate(*trial)) > 1e-3]
    assert len(missed) <= 0.02 * len(trials), missed


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("a*exp(-(x - m)**2/(2*s**2))", [-2, 4, 0.7]),
        ("a/s*exp(-((x - m)/s)**2)", [2, 0.7, 4]),
        ("a*sin(w*x + p) + c", [2, 3, -2.5, -1]),
        ("a*cos(2*pi*(x - t)/T)", [2, 0.4, 1.5]),
        ("a*sin(w*x + k*x**2 + p)", [1, 2, 0.1, 3]),
        ("a*sin(w*x + p) + b*sin(v*x + q)", [1, 2, 1, 3, 5, -1]),
        ("b + (t - b)/(1 + exp((m - x)/s))", [3, 1, 5, 0.8]),
        ("a*exp(-j*x) + b*exp(-k*x)", [1, 0.3, 2, 2]),
        ("d*ka/(ka - ke)*(exp(-ke*x) - exp(-ka*x))", [2, 0.3, 1.5]),
        (
            "a*gaussian(x, m, s) + b*gaussian(x, n, t) + c*gaussian(x, o, u)",
            [1, 2, 0.7, 3, 5, 0.3, 2, 8, 0.5],
        ),
    ],
)
def test_the_conventional_mirror_image_is_reported_on_any_seed(text, truth):
    y = Formula(text, ["x"]).evaluate(X, np.array(truth, float)) + NOISE
    for seed in range(4):
        fit = cw.fit(X, y, text, seed=seed)
        assert (np.abs(fit.params - truth) < 5 * fit.stderr).all(), fit.params
        assert not fit.solution.findings


def test_a_start_keeps_its_labels_but_not_a_negative_width():
    text, truth = "a*gaussian(x, m, s) + b*gaussian(x, n, t)", np.array([1, 7, 0.5, 2, 3, 0.8])
    y = Formula(text, ["x"]).evaluate(X, truth) + NOISE
    for start in ({"a": 1, "m": 7.2, "s": -0.6, "b": 1, "n": 3, "t": 1}, {"m": 7.2}):
        np.testing.assert_allclose(cw.fit(X, y, text, start=start).params, truth, atol=0.02)


@pytest.mark.parametrize(("height", "is_reported"), [(1.0, True), (1.5, False)])
def test_an_optimum_nearly_as_good_is_reported(height, is_reported):
    y = np.exp(-4 * (X - 3) ** 2) + height * np.exp(-4 * (X - 7) ** 2) + NOISE
    found = [f for f in cw.fit(X, y, "gaussian").findings if f.code == "several_optima"]
    assert bool(found) == is_reported


def test_the_slowest_of_aliased_waves_is_chosen():
    x = np.arange(40.0)
    for seed in range(5):
        fit = cw.fit(x, np.sin(2 * np.pi * 0.43 * x) + NOISE[:40], "sine", seed=seed)
        assert fit.params[1] == pytest.approx(0.43, abs=1e-3)


def test_features_that_a_small_sample_would_miss(rng):
    x = np.linspace(0, 10, 200_000)
    noise = rng.normal(0, 0.1, len(x))
    narrow = cw.fit(x, np.exp(-0.5 * ((x - 4) / 0.002) ** 2) + noise, "gaussian")
    np.testing.assert_allclose(narrow.params[:3], [1, 4, 0.002], rtol=0.05)
    assert cw.fit(x, np.sin(2 * np.pi * 700 * x) + noise, "sine").params[1] == pytest.approx(700)


def test_several_columns(rng):
    x = rng.uniform(-3, 3, (400, 2))
    y = np.exp(-2 * np.square(x - [1, -0.5]).sum(axis=1)) + rng.normal(0, 0.01, 400)
    fit = cw.fit(x, y, "a*exp(-((x1 - u)^2 + (x2 - v)^2)/(2*s^2))")
    np.testing.assert_allclose(fit.params, [1, 1, -0.5, 0.5], atol=0.02)


@pytest.mark.parametrize("model", ["decay", "gaussian", "sine", "logistic"])
@pytest.mark.parametrize(
    ("x", "y"), [([2], [1]), ([1, 2], [3, 1]), ([4] * 9, range(9)), (range(9), [0] * 9)]
)
def test_data_that_say_too_little_are_called_unidentified(model, x, y):
    assert "unidentified" in {finding.code for finding in cw.fit(x, y, model).findings}
