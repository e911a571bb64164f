import numpy as np
import pytest
from scipy.interpolate import make_lsq_spline
from scipy.special import expit

import curvewise as cw

CENTERS = np.array([1.0, 4.0, 8.0])
DEFINITIONS = [
    (cw.Polynomial(3), lambda x: [x, x**2, x**3]),
    (cw.Linear(), lambda x: [x]),
    (cw.Gaussians(centers=CENTERS, width=2), lambda x: np.exp(-((x - CENTERS[:, None]) ** 2) / 8)),
    (cw.Sigmoids(centers=CENTERS, width=2), lambda x: expit((x - CENTERS[:, None]) / 2)),
    (cw.Fourier(2, 2 * np.pi), lambda x: [np.sin(x), np.cos(x), np.sin(2 * x), np.cos(2 * x)]),
    (cw.Functions(np.sqrt, np.tanh), lambda x: [np.sqrt(x), np.tanh(x)]),
    ("poly:2 + fourier:1:3", lambda x: [x, x**2, np.sin(x * np.pi / 1.5), np.cos(x * np.pi / 1.5)]),
    (cw.Functions(np.sin) + cw.Polynomial(2), lambda x: [np.sin(x), x, x**2]),
]


@pytest.mark.parametrize("count", [25, 40_001])
@pytest.mark.parametrize(("model", "columns"), DEFINITIONS, ids=lambda value: repr(value)[:24])
def test_each_basis_is_what_it_says(rng, model, columns, count):
    x = rng.uniform(0, 10, count)
    y = np.cos(x / 2) + rng.normal(size=count)
    design = np.column_stack([np.ones(count), *columns(x)])
    params, (rss,), *_ = np.linalg.lstsq(design, y)
    cov = np.linalg.inv(design.T @ design) * rss / (count - len(params))
    fit = cw.fit(x, y, model)
    assert fit.params == pytest.approx(params, rel=1e-7)
    assert fit.cov == pytest.approx(cov, rel=1e-6)
    np.testing.assert_allclose(fit(x), design @ params, atol=1e-9)
    np.testing.assert_allclose(fit.band(x).sd ** 2, ((design @ cov) * design).sum(1), rtol=1e-6)


@pytest.mark.parametrize(("count", "size"), [(60, 8), (50_000, 300)])
def test_splines_are_scipy_s(rng, count, size):
    x, sigma = np.sort(rng.uniform(0, 10, count)), rng.uniform(1, 2, count)
    y = np.sin(x) + rng.normal(size=count)
    order = rng.permutation(count)
    fit = cw.fit(x[order], y[order], cw.Splines(size), sigma=sigma[order])
    peer = make_lsq_spline(x, y, np.r_[[x[0]] * 3, fit.model.knots, [x[-1]] * 3], w=1 / sigma)
    np.testing.assert_allclose(fit(x), peer(x), atol=1e-9)
    assert fit(12) == pytest.approx(peer(x[-1]) + (12 - x[-1]) * peer(x[-1], 1))
    assert fit.stderr**2 == pytest.approx(np.square(fit.posterior.root).sum(axis=1))


def test_a_spline_is_undetermined_only_in_a_gap(rng):
    x = np.r_[np.linspace(0, 1, 100), np.linspace(9, 10, 100)]
    fit = cw.fit(x, np.sin(x) + 0.1 * rng.normal(size=200), cw.Splines(30))
    assert np.isinf(fit.band([0.5, 5, 9.5]).sd).tolist() == [False, True, False]


def test_names():
    x = np.linspace(0, 1, 30)
    assert cw.fit(x, x**3, "poly:1+fourier:1:2").names == ("c0", "c1", "sin1", "cos1")
    assert cw.fit({"u": x, "v": x**2}, x**3, cw.Linear()).names == ("intercept", "u", "v")
    seasons = cw.fit(x, x**3, cw.Fourier(1, 2) + cw.Fourier(1, 0.3))
    assert len(set(seasons.names)) == 5


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: cw.Polynomial(10**9), "between 0 and"),
        (lambda: cw.Polynomial(2.5), "whole number"),
        (lambda: cw.Splines(10**9), "between 3 and"),
        (lambda: cw.Gaussians(3, width=0), "width must be a positive"),
        (lambda: cw.Fourier(2, -1), "period must be a positive"),
        (lambda: "pol:3", "Did you mean 'poly'"),
        (lambda: "fourier:3", "Write it like"),
        (lambda: 3, "poly:3"),
        (lambda: cw.Polynomial, "Call it"),
        (lambda: cw.Functions(np.log), "is -inf at x = 0"),
        (lambda: cw.Functions(lambda x: x - x.mean()), "depends on other rows"),
    ],
)
def test_bad_models_are_refused(make, words):
    with pytest.raises(cw.InputError, match=words):
        cw.fit(np.arange(9.0), np.arange(9.0), make())


@pytest.mark.parametrize("kind", [cw.Gaussians, cw.Sigmoids])
def test_a_function_far_from_the_data_spares_the_constant(rng, kind):
    x, y = np.linspace(0, 10, 30), rng.normal(size=30)
    near, both = (cw.fit(x, y, kind(width=1, centers=each)) for each in ([5], [5, 1000]))
    assert both.stderr == pytest.approx([*near.stderr, np.inf])
