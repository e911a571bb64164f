import math
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special

import curvewise as cw
from curvewise.models.formula.function import PythonFunction
from curvewise.models.formula.model import Formula

X = np.linspace(0, 10, 60)
NOISE = np.random.default_rng(0).normal(0, 0.03, 60)
PEAK = 3 * np.exp(-((X - 4) ** 2) / 2) + 1 + NOISE


def traceable(x, a, mu, sigma, c):
    y = np.exp(-np.square(x - mu) / (2 * sigma**2))
    y *= a
    y += c
    return y


def untraceable(x, a, mu, sigma, c):
    return a * np.exp(-0.5 * ((np.asarray(x) - mu) / math.fabs(sigma)) ** 2) + c


@pytest.mark.parametrize(
    ("function", "kind"), [(traceable, Formula), (untraceable, PythonFunction)]
)
@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-12, 0), (1, 1.7e9)])
def test_functions_give_the_formulas_fit_with_no_start(function, kind, unit, origin):
    x, y = X * unit + origin, PEAK / unit
    fit, truth = cw.fit(x, y, function), cw.fit(x, y, "gaussian")
    assert type(fit.model) is kind
    assert fit.names == truth.names
    assert (np.abs(fit.params - truth.params) < 1e-4 * truth.stderr).all()
    np.testing.assert_allclose(fit.stderr, truth.stderr, rtol=1e-5)
    np.testing.assert_allclose(fit.band(x).sd, truth.band(x).sd, rtol=1e-5)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, a, b: np.where((x > 1) & ~(x >= 7), a * special.erf(x / b), np.clip(x, 0, b)),
        lambda x, a, b: a * special.expit(x - b) + np.heaviside(x - 5, 0.5) + abs(x - 2) % 3,
        lambda x, a, b: special.voigt_profile(x - 3, a, b) + special.ndtr(x) * np.ones_like(x),
        lambda x, a, b: 2 ** (-x / a) + np.maximum(x, b) * np.float64(2) + np.log10(1 + x),
    ],
)
def test_the_trace_computes_what_the_function_does_and_can_be_written(function):
    fit = cw.fit(X, function(X, 2, 3) + NOISE / 100, function, start={"a": 2, "b": 3})
    for model in (fit.model, Formula(**fit.model.settings)):
        np.testing.assert_allclose(model.evaluate(X, fit.params), function(X, *fit.params), 1e-12)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, a, b: a * (x - x.mean()) ** 2 + b,
        lambda x, a, b: a * np.exp(-(x - x[0]) / b),
        lambda x, a, b: a * np.cumsum(np.exp(-x / b)),
        lambda x, a, b: a * x + b * PEAK,
        lambda x, a, b: a * np.exp(-x / b) if b > 0 else 0 * x,
        lambda x, a, b: a * x + b if isinstance(x, np.ndarray) else a * x - b,
        lambda x, a, b: math.log(a) * special.j0(x / b),
    ],
)
def test_what_a_trace_would_get_wrong_is_called_with_all_rows_in_order(function):
    x = X[::-1] + 1
    fit = cw.fit(x, function(x, 2.0, 3.0), function)
    assert isinstance(fit.model, PythonFunction)
    np.testing.assert_allclose(fit.params, [2, 3], rtol=1e-7)


def test_a_function_whose_surroundings_change_is_traced_again():
    level, settings = 0.0, SimpleNamespace(level=0.0)

    def by_closure(x, a):
        return a * x + level

    def by_attribute(x, a):
        return a * x + settings.level

    for level in (600.0, 650.0):
        settings.level = level
        for function in (by_closure, by_attribute):
            assert cw.fit(X, 2 * X + level, function).params == pytest.approx([2])


def test_several_columns_reach_a_function_as_one_array(rng):
    x = rng.random((40, 2))
    fit = cw.fit(
        x, 2 * x[:, 0] * np.exp(3 * x[:, 1]), lambda x, a, b: a * x[:, 0] * np.exp(b * x.T[1])
    )
    assert str(fit.model) == "a*x1*exp(b*x2)"
    np.testing.assert_allclose(fit.params, [2, 3])


def test_a_function_cannot_change_the_data():
    def rude(x, a):
        x = np.asarray(x)
        x *= a
        return x

    assert cw.fit(X, 2 * X, rude).params == pytest.approx([2])


def test_finite_differences_still_show_what_is_undetermined():
    y = 3 * np.exp(-X / 2) + NOISE
    fit = cw.fit(X, y, lambda x, a, b, t: a * math.exp(b) * np.exp(-x / t), start={"b": 1})
    assert np.isinf(fit.stderr[:2]).all()
    assert fit.stderr[2] == pytest.approx(cw.fit(X, y, "a*exp(-x/t)").stderr[1], rel=1e-6)


def test_faulty_functions_are_named():
    with pytest.raises(cw.InputError, match="one real number for each of the 60 rows"):
        cw.fit(X, PEAK, lambda x, a: np.zeros(3))
    with pytest.raises(cw.InputError, match=r"as in f\(x, a, b\)"):
        cw.fit(X, PEAK, lambda x, *p: x)
    with pytest.raises(cw.FitError, match="It raised ValueError: math domain error"):
        cw.fit(X, PEAK, lambda x, a: math.sqrt(a) * x, start={"a": -1})


def test_a_function_of_each_row_alone_is_searched_on_a_sample(rng):
    x, rows_seen = np.linspace(0, 10, 30_000), []

    def decay(x, a, tau):
        rows_seen.append(len(x))
        return a * np.exp(-x / tau)

    fit = cw.fit(x, decay(x, 3, 2) + rng.normal(0, 0.1, len(x)), decay)
    np.testing.assert_allclose(fit.params, [3, 2], rtol=0.01)
    assert np.median(rows_seen) < 1000


def one_at_a_time(x, a, mu, sigma, c):
    return c + a * math.exp(-((x - mu) ** 2) / (2 * sigma**2)) if x > -1 else c


@pytest.mark.parametrize("function", [one_at_a_time, np.vectorize(one_at_a_time)])
def test_a_function_of_one_number_is_called_for_each_row(function):
    fit, formula = cw.fit(X, PEAK, function), cw.fit(X, PEAK, "gaussian")
    assert fit.names == formula.names
    np.testing.assert_allclose(fit.params, formula.params, rtol=1e-5)
    assert fit(4.0) == pytest.approx(formula(4.0))


def test_the_sum_of_two_masks_is_their_union():
    def windows(x, a, c):
        return a * ((abs(x - 5) < 0.6) + (abs(x - 5.3) < 0.6)) + c

    np.testing.assert_allclose(cw.fit(X, windows(X, 2, 1), windows).params, [2, 1])


def test_a_change_in_what_a_function_imports_is_seen(monkeypatch):
    def power(x, a):
        from fit_settings import EXPONENT

        return a * x**EXPONENT

    for exponent in (1, 2):
        monkeypatch.setitem(sys.modules, "fit_settings", SimpleNamespace(EXPONENT=exponent))
        assert cw.fit(X, 2 * X**exponent, power).params == pytest.approx([2])


def test_a_function_may_name_what_has_no_value_yet():
    def line(x, a):
        return a * x if np.ndim(x) < 5 else later

    later = cw.fit(X, 2 * X, line)
    assert later.params == pytest.approx([2])


def test_a_parameter_called_pi_is_saved_apart_from_the_number(tmp_path):
    y = 2 * np.sin(np.pi * X)
    cw.fit(X, y, lambda x, pi: pi * np.sin(np.pi * x)).save(tmp_path / "fit.json")
    assert cw.load(tmp_path / "fit.json")(X) == pytest.approx(y, abs=1e-9)
