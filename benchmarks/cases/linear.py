"""Basis models through `fit`, standard errors included, on simulated data."""

from functools import partial

import numpy as np
from numpy.polynomial import Polynomial
from numpy.testing import assert_allclose
from scipy.interpolate import make_lsq_spline
from sklearn.linear_model import BayesianRidge, Ridge

import curvewise as cw
from benchmarks.harness import Case, Race


def wave(count, frequency=3):
    rng = np.random.default_rng(count)
    x = rng.uniform(-1, 1, count)
    return x, np.sin(frequency * x) + 0.1 * rng.normal(size=count)


def table(count, columns):
    rng = np.random.default_rng(count)
    x = rng.normal(size=(count, columns))
    return x, x @ rng.normal(size=columns) + rng.normal(size=count)


def polynomial(count, degree=9, weighted=False, dtype=float, frequency=3):
    x, y = (column.astype(dtype) for column in wave(count, frequency))
    sigma = 1 + x * x if weighted else None
    weights = 1 / sigma if weighted else None
    return Race(
        lambda: cw.fit(x, y, cw.Polynomial(degree), sigma=sigma),
        {
            "Polynomial.fit": lambda: Polynomial.fit(x, y, degree, w=weights),
            "polyfit": lambda: np.polyfit(x, y, degree, w=weights, cov=True),
        },
        lambda ours, theirs: assert_allclose(
            ours(x[:50]), theirs(x[:50]), atol=1e7 * np.finfo(float).eps if dtype is float else 1e-4
        ),
    )


def linear(count, columns, layout=np.asarray):
    x, y = table(count, columns)
    design, x = np.column_stack([np.ones(count), x]), layout(x)
    return Race(
        lambda: cw.fit(x, y, cw.Linear()),
        {
            "lstsq": lambda: np.linalg.lstsq(design, y)[0],
            "sklearn Ridge": lambda: Ridge(1e-9).fit(x, y),
        },
        lambda ours, theirs: assert_allclose(ours.params, theirs, atol=1e-9),
    )


def bayesian(count, columns):
    x, y = table(count, columns)
    return Race(
        lambda: cw.fit(x, y, cw.Linear(), prior="auto"),
        {"BayesianRidge": lambda: BayesianRidge().fit(x, y)},
        lambda ours, theirs: assert_allclose(ours.params[1:], theirs.coef_, atol=1e-3),
    )


def splines(count, size):
    x, y = wave(count)
    knots = np.r_[[x.min()] * 3, np.linspace(x.min(), x.max(), size - 1), [x.max()] * 3]
    order = x.argsort()
    x, y = x[order], y[order]
    return Race(
        lambda: cw.fit(x, y, cw.Splines(size)),
        {
            f"make_lsq_spline ({method})": partial(make_lsq_spline, x, y, knots, method=method)
            for method in ("norm-eq", "qr")[: 1 + (count * size < 1e6)]
        },
        lambda ours, theirs: assert_allclose(ours(x[::97]), theirs(x[::97]), atol=1e-8),
    )


def by_design_matrix(count, model, columns):
    x, y = wave(count)
    return Race(
        lambda: cw.fit(x, y, model),
        {"lstsq": lambda: np.linalg.lstsq(np.column_stack([np.ones(count), *columns(x)]), y)[0]},
        lambda ours, theirs: assert_allclose(ours.params, theirs, atol=1e-7),
    )


def gaussians(count):
    centers = np.linspace(-1, 1, 24)
    model = cw.Gaussians(centers=centers, width=0.08)
    return by_design_matrix(
        count, model, lambda x: np.exp(-0.5 * ((x - centers[:, None]) / 0.08) ** 2)
    )


def fourier(count):
    def columns(x):
        return [wave(np.pi * j * x) for j in range(1, 7) for wave in (np.sin, np.cos)]

    return by_design_matrix(count, cw.Fourier(6, 2), columns)


def prediction(count):
    x, y = wave(200)
    fit, peer, grid = cw.fit(x, y, "poly:9"), np.polyfit(x, y, 9), np.linspace(-1, 1, count)
    return Race(
        lambda: fit(grid),
        {"polyval": lambda: np.polyval(peer, grid)},
        partial(assert_allclose, atol=1e-9),
    )


def band(count):
    import statsmodels.api as sm

    x, y = wave(200)
    fit, peer = cw.fit(x, y, "poly:9"), sm.OLS(y, np.vander(x, 10)).fit()
    grid = np.linspace(-1, 1, count)
    return Race(
        lambda: fit.band(grid),
        {"statsmodels": lambda: peer.get_prediction(np.vander(grid, 10)).conf_int()},
        lambda ours, theirs: assert_allclose(ours.upper, theirs[:, 1], atol=1e-9),
    )


def frame(x):
    import pandas as pd

    return pd.DataFrame(x, columns=[f"column {j}" for j in range(x.shape[1])])


def line_on_frame(count):
    import pandas as pd
    from scipy.stats import linregress

    table = pd.DataFrame(dict(zip("xy", wave(count, 0.1), strict=True)), dtype=np.float32)
    return Race(
        lambda: cw.fit("x", "y", "line", data=table),
        {
            "polyfit": lambda: np.polyfit(table["x"], table["y"], 1, cov=True)[0][::-1],
            "linregress": lambda: linregress(table["x"], table["y"])[1::-1],
        },
        lambda ours, theirs: assert_allclose(ours.params, theirs, atol=1e-4),
    )


CASES = [
    Case("Degree 9, 100 points", partial(polynomial, 100)),
    Case("Degree 9, 1e4 points", partial(polynomial, 10_000), 8),
    Case("Degree 9, 5e6 points", partial(polynomial, 5_000_000), 30),
    Case("Straight line, 23 points", partial(polynomial, 23, 1, frequency=0.3)),
    Case("Straight line through a wave, 23 points", partial(polynomial, 23, 1)),
    Case("Degree 3 with sigma, 777 points", partial(polynomial, 777, 3, weighted=True)),
    Case(
        "Degree 2, float32, 300,001 points",
        partial(polynomial, 300_001, 2, dtype=np.float32, frequency=0.3),
    ),
    Case(
        "Degree 2 through a wave, float32, 300,001 points",
        partial(polynomial, 300_001, 2, dtype=np.float32),
    ),
    Case("Straight line, float32 frame, 10,000 rows", partial(line_on_frame, 10_000)),
    Case("Straight line, float32 frame, 2e6 rows", partial(line_on_frame, 2_000_000)),
    Case("Linear, 1e3 x 10", partial(linear, 1000, 10)),
    Case("Linear, 1e6 x 50", partial(linear, 1_000_000, 50)),
    Case("Linear, 1e5 x 300", partial(linear, 100_000, 300), 1.4),
    Case("Linear, column-major, 70,001 x 33", partial(linear, 70_001, 33, np.asfortranarray)),
    Case("Linear, data frame, 20,011 x 12", partial(linear, 20_011, 12, frame)),
    Case('Linear, prior="auto", 1e3 x 10', partial(bayesian, 1000, 10), 5),
    Case('Linear, prior="auto", 1e6 x 50', partial(bayesian, 1_000_000, 50), 15),
    Case('Linear, prior="auto", 1e5 x 300', partial(bayesian, 100_000, 300), 8),
    Case("12 splines, 301 points", partial(splines, 301, 12)),
    Case("400 splines, 1e6 points", partial(splines, 1_000_000, 400)),
    Case("24 Gaussians, 200 points", partial(gaussians, 200)),
    Case("24 Gaussians, 2e5 points", partial(gaussians, 200_000)),
    Case("6 harmonics, 2e5 points", partial(fourier, 200_000)),
    Case("Degree 9, curve at 1e6 points", partial(prediction, 1_000_000)),
    Case("Degree 9, band at 1e6 points", partial(band, 1_000_000)),
]
