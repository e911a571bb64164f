"""`compare` with no models. All data are simulated."""

import numpy as np
import pytest

import curvewise as cw
from curvewise.results import automatic

X = np.linspace(0.25, 10, 40)
TRUTHS = {
    "line": 3 - 0.7 * X,
    "michaelis_menten": 4 * X / (1.5 + X),
    "gompertz": 2 * np.exp(-np.exp(-0.9 * (X - 4))),
    "broken_line": np.where(X < 6, X, 6 + 3.5 * (X - 6)),
    "bateman": np.exp(-0.3 * X) - np.exp(-1.2 * X),
    "damped_sine": np.exp(-X / 4) * np.cos(3 * X) + 2,
}


def noisy(curve, seed=0):
    return curve + np.random.default_rng(seed).normal(0, 0.01 * np.ptp(curve), len(curve))


def ranked(comparison):
    return [comparison.names[i] for i in comparison.ranking]


def codes(comparison):
    return [code for code, _ in comparison.summary().findings]


@pytest.mark.parametrize("name", TRUTHS)
def test_the_true_law_wins(name):
    comparison = cw.compare(X, y := noisy(TRUTHS[name]))
    assert ranked(comparison)[0] == name
    assert not codes(comparison)
    alone = cw.fit(X, y, name)
    np.testing.assert_allclose(comparison.best.params, alone.params, rtol=1e-4)
    assert str(alone.model) in str(comparison)


def test_units_and_row_order_do_not_change_the_leaders():
    y = noisy(TRUTHS["michaelis_menten"])
    first, second = cw.compare(X, y), cw.compare(1e-6 * X[::-1], 3e4 * y[::-1])
    assert ranked(first)[:3] == ranked(second)[:3]
    assert first.weights.max() == pytest.approx(second.weights.max(), abs=0.01)


def test_it_says_when_no_law_comes_close():
    comparison = cw.compare(X, noisy(X + 4 * np.exp(-((X - 4) ** 2))))
    assert ranked(comparison)[0] == "auto"
    assert codes(comparison) == ["no_law"]


def test_laws_that_are_undefined_at_some_x_are_left_out():
    comparison = cw.compare(X - 5, noisy(np.exp(0.3 * X)))
    assert ranked(comparison)[0] == "exponential"
    assert not {"power", "logarithmic", "hill"} & set(comparison.names)


def test_mere_noise_is_a_constant():
    y = 5 + np.random.default_rng(1).normal(size=len(X))
    assert "constant" in ranked(cw.compare(X, y))[:2]


def test_several_columns_need_a_list_of_models():
    with pytest.raises(cw.InputError, match="list of models"):
        cw.compare(np.column_stack([X, X**2]), X)


def test_the_laws_listed_for_many_rows_do_not_depend_on_their_order():
    x = np.linspace(0.25, 10, 900)
    y = 4 * x / (1.5 + x) + np.random.default_rng(1).normal(0, 0.15, len(x))
    order = np.random.default_rng(1).permutation(len(x))
    first, second = cw.compare(x, y), cw.compare(x[order], y[order])
    assert first.names == second.names
    np.testing.assert_allclose(first.weights, second.weights, atol=1e-4)


def test_a_shape_leaves_out_the_laws_that_lack_it():
    y = noisy(TRUTHS["michaelis_menten"])
    free, shaped = cw.compare(X, y), cw.compare(X, y, shape=["increasing", "concave"])
    assert ranked(shaped)[0] == "michaelis_menten"
    assert "logistic" in set(free.names) - set(shaped.names)
    for fit in filter(None, shaped.fits):
        assert np.diff(fit(X)).min() > -1e-9 and np.diff(fit(X), 2).max() < 1e-9
    assert not codes(shaped) and codes(cw.compare(X, y, shape="decreasing")) == ["wrong_shape"]


def test_the_automatic_curve_is_fitted_once(monkeypatch):
    calls, solve = [], automatic.solve_automatic
    monkeypatch.setattr(automatic, "solve_automatic", lambda p: calls.append(p) or solve(p))
    cw.compare(X, noisy(TRUTHS["line"]))
    assert len(calls) == 1


def test_trials_make_the_noise_of_every_law_binomial():
    y = np.random.default_rng(0).binomial(50, 0.9 * X / (2 + X))
    assert {fit.noise.name for fit in cw.compare(X, y, trials=50).fits if fit} == {"binomial"}
