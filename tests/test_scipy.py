"""SciPy's own tests of `curve_fit`, pointed at ours, and what ours adds. Data are simulated."""

import numpy as np
import pytest
from scipy import optimize
from scipy.optimize.tests import test_minpack

from curvewise.scipy import curve_fit

X = np.linspace(0, 10, 64)
TRUTH, GUESS = (3.0, 5.2, 0.9, 1.0), (2.5, 5.0, 1.1, 0.8)


class TestSciPysOwn(test_minpack.TestCurveFit):
    @pytest.fixture(autouse=True)
    def _point_at_ours(self, monkeypatch):
        monkeypatch.setattr(test_minpack, "curve_fit", curve_fit)
        monkeypatch.setattr(test_minpack.optimize, "curve_fit", curve_fit)

    @pytest.mark.xfail(
        reason="It pins the digits of the point at which MINPACK stops.", strict=True
    )
    def test_gh4555b(self):
        super().test_gh4555b()


def test_the_covariance_is_that_at_the_exact_optimum():
    def decay(x, a, b, c):
        return a * np.exp(-b * x) + c

    y = decay(X, 2.5, 1.3, 0.5) + np.random.default_rng(0).normal(0, 0.2, 64)
    (a, b, c), pcov = curve_fit(decay, X, y)
    slopes = np.array([np.exp(-b * X), -a * X * np.exp(-b * X), X**0])
    gaps = y - decay(X, a, b, c)
    np.testing.assert_allclose(slopes @ gaps, 0, atol=1e-9)
    np.testing.assert_allclose(pcov, np.linalg.inv(slopes @ slopes.T) * (gaps @ gaps) / 61, 1e-8)


def peak(x, a, mu, s, c):
    return a * np.exp(-((x - mu) ** 2) / (2 * s**2)) + c


def opaque(x, a, mu, s, c):
    return peak(np.array(x), a, mu, s, c)


def noisy(x=X):
    return peak(x, *TRUTH) + np.random.default_rng(0).normal(0, 0.05, len(x))


def assert_agree(ours, theirs):
    errors = np.sqrt(theirs[1].diagonal())
    assert (np.abs(ours[0] - theirs[0]) < 1e-3 * errors).all()
    assert (np.abs(ours[1] - theirs[1]) < 1e-3 * np.outer(errors, errors)).all()


@pytest.mark.parametrize("function", [peak, opaque])
@pytest.mark.parametrize("p0", [GUESS, None])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"absolute_sigma": True},
        {"sigma": 0.03 + X / 100},
        {"sigma": np.where(X == 0, np.inf, 0.05), "absolute_sigma": True},
        {"sigma": 0.002 * 0.5 ** np.abs(np.subtract.outer(X, X)), "absolute_sigma": True},
        {"bounds": (0, [2.8, 9, 9, 9])},
        {"loss": "soft_l1", "f_scale": 0.05, "method": "trf"},
    ],
)
def test_it_agrees_with_scipy(function, p0, options):
    ours = curve_fit(function, X, noisy(), p0, **options)
    assert_agree(ours, optimize.curve_fit(function, X, noisy(), GUESS, ftol=1e-13, **options))


@pytest.mark.parametrize("function", [peak, opaque])
def test_units_and_offsets_change_nothing(function):
    popt, pcov = optimize.curve_fit(peak, X, noisy(), GUESS)
    units, shift = np.array([1e-12, 1, 1, 1e-12]), np.array([0, 1.7e9, 0, -1e-12 * popt[3]])
    ours = curve_fit(function, X + shift[1], 1e-12 * noisy() + shift[3], GUESS * units + shift)
    assert_agree(ours, (popt * units + shift, pcov * np.outer(units, units)))


@pytest.mark.parametrize("p0", [(1, 1, 1), None])
def test_every_form_of_xdata(p0):
    import pandas as pd

    u, v = np.random.default_rng(1).uniform(0, 3, (2, 50))
    y = 2 * np.exp(-0.7 * u) + 0.5 * v + np.random.default_rng(2).normal(0, 0.02, 50)
    forms = [
        ((u, v), lambda x, a, k, b: a * np.exp(-k * x[0]) + b * x[1]),
        (np.c_[u, v], lambda x, a, k, b: a * np.exp(-k * x[:, 0]) + b * x[:, 1]),
        (pd.DataFrame({"u": u, "v": v}), lambda x, a, k, b: a * np.exp(-k * x.u) + b * x.v),
        (pd.Series(u), lambda x, a, k, b: a * np.exp(-k * x.values) + b * v),
    ]
    for xdata, f in forms:
        assert_agree(curve_fit(f, xdata, y, p0), optimize.curve_fit(f, xdata, y, (1, 1, 1)))


def test_a_lambda_sees_the_present_value_of_its_variables():
    for power in (1.0, 2.0):
        popt, _ = curve_fit(lambda x, a, b: a * x**power + b, X, 3 * X**power + 1, (1, 0))  # noqa: B023
        np.testing.assert_allclose(popt, (3, 1))


def test_the_search_finds_what_a_start_of_ones_misses():
    y = 2 * np.sin(7.3 * X + 0.4) + np.random.default_rng(3).normal(0, 0.1, 64)
    popt, _ = curve_fit(lambda x, a, w, phi: a * np.sin(w * x + phi), X, y)
    np.testing.assert_allclose(popt, (2, 7.3, 0.4), atol=0.1)


def test_full_output_has_the_residuals_and_the_factor_of_the_jacobian():
    popt, pcov, info, *_ = curve_fit(peak, X, noisy(), GUESS, 0.05, True, full_output=True)
    np.testing.assert_allclose(info["fvec"], (peak(X, *popt) - noisy()) / 0.05, atol=1e-12)
    factor = np.triu(info["fjac"].T[:4])
    np.testing.assert_allclose(np.linalg.inv(factor.T @ factor), pcov, rtol=1e-5, atol=1e-12)


@pytest.mark.parametrize("p0", [(1, 1), None])
def test_mistakes_in_the_function_are_reported(p0):
    with pytest.raises(NameError):
        curve_fit(lambda x, a, b: a * x + missing, X, X, p0)  # noqa: F821
    with pytest.raises(ValueError, match="64 real numbers"):
        curve_fit(lambda x, a, b: a * x[1:] + b, X, X, p0)
    with pytest.raises(ValueError, match="real numbers"):
        curve_fit(lambda x, a, b: a * x + 1j * b, X, X, p0)
    with pytest.raises(RuntimeError, match="Optimal parameters not found"):
        curve_fit(lambda x, a, b: a * np.log(-1 - x) + b, X, X, p0)
    with pytest.raises(TypeError, match="maxfun"):
        curve_fit(peak, X, X, maxfun=3)
