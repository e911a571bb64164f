"""Errors in x, counts, outliers and correlated noise, beside odrpack and statsmodels.

The data are simulated. Both sides give the parameters and their errors.
"""

import warnings
from functools import partial

import numpy as np
import odrpack
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit
from scipy.signal import lfilter

import curvewise as cw
from benchmarks.harness import Case, Race

LINE = cw.Polynomial(1)


def ours(*arguments, **options):
    def call():
        fit = cw.fit(*arguments, **options)
        return fit.params, fit.stderr

    return call


def theirs(fit):
    def call():
        with warnings.catch_warnings(action="ignore"):
            result = fit()
        return result.params, result.bse

    return call


def agree(within, errors=1e-3):
    """The parameters differ by under `within` standard errors, and the errors by a share."""

    def check(mine, peer):
        assert (np.abs(mine[0] - peer[0]) < within * peer[1]).all(), (mine, peer)
        assert_allclose(mine[1], peer[1], rtol=errors)

    return check


def by_odrpack(function, x, y, start, sigma_x, sigma):
    def call():
        weights = {"weight_x": sigma_x**-2, "weight_y": sigma**-2}
        result = odrpack.odr_fit(function, x, y, start, **weights)
        return result.beta, np.sqrt(np.diag(result.cov_beta))

    return {"odrpack": call}


def york(n):
    rng = np.random.default_rng(0)
    true, (sigma_x, sigma) = np.linspace(0, 8, n), rng.uniform(0.1, 0.6, (2, n))
    x, y = rng.normal(true, sigma_x), rng.normal(5.5 - 0.5 * true, sigma)
    peers = by_odrpack(lambda x, b: b[0] + b[1] * x, x, y, np.array([5.0, -0.4]), sigma_x, sigma)
    return Race(ours(x, y, LINE, sigma=sigma, sigma_x=sigma_x), peers, agree(0.05))


def decay_with_x_errors(n):
    rng, true = np.random.default_rng(0), np.linspace(0, 5, n)
    x, y = rng.normal(true, 0.05), rng.normal(3 * np.exp(-true / 1.5) + 0.5, 0.05)
    start = {"a": 2.0, "tau": 1.0, "c": 0.3}
    guess = np.array(list(start.values()))
    peers = by_odrpack(lambda x, b: b[0] * np.exp(-x / b[1]) + b[2], x, y, guess, 0.05, 0.05)
    return Race(ours(x, y, "decay", sigma=0.05, sigma_x=0.05, start=start), peers, agree(0.05))


def log_linear_counts(n):
    x = np.linspace(0, 8, n)
    y, design = np.random.default_rng(0).poisson(30 * np.exp(-x / 1.5)), sm.add_constant(x)
    peers = {
        "statsmodels Poisson": theirs(lambda: sm.Poisson(y, design).fit(disp=0)),
        "statsmodels GLM": theirs(lambda: sm.GLM(y, design, sm.families.Poisson()).fit()),
    }
    return Race(ours(x, y, "exp(a + b*x)", noise="poisson"), peers, agree(1e-4))


def decaying_counts(n):
    """A general formula has its start searched for, which the peers' one model does not need."""
    race = log_linear_counts(n)
    x = np.linspace(0, 8, n)
    y = np.random.default_rng(0).poisson(30 * np.exp(-x / 1.5))

    def check(mine, peer):
        assert_allclose(mine[0], [np.exp(peer[0][0]), -1 / peer[0][1]], rtol=1e-5)

    return Race(ours(x, y, "a*exp(-x/tau)", noise="poisson"), race.peers, check)


def linear_counts(n):
    x = np.linspace(0, 8, n)
    y, design = np.random.default_rng(0).poisson(3 + 2 * x), sm.add_constant(x)
    family = sm.families.Poisson(sm.families.links.Identity())
    peers = {"statsmodels GLM": theirs(lambda: sm.GLM(y, design, family).fit())}
    return Race(ours(x, y, LINE, noise="poisson"), peers, agree(1e-2))


def outliers(n, columns):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, columns))
    y = rng.normal(1 + x.sum(axis=1)) + 30 * (rng.random(n) < 0.08)
    design, norm = sm.add_constant(x), sm.robust.norms.TukeyBiweight()
    peers = {
        "statsmodels RLM": theirs(lambda: sm.RLM(y, design, norm).fit()),
        "statsmodels RLM, Huber": theirs(lambda: sm.RLM(y, design).fit()),
    }

    def check(mine, peer):
        """The two losses differ, so each is held to the truth."""
        assert (np.abs(mine[0] - 1) < 4 * peer[1]).all(), (mine, peer)
        assert_allclose(mine[1], peer[1], rtol=0.3)

    return Race(ours(x, y, "linear", noise="robust"), peers, check)


def decay_with_outliers(n):
    rng, x = np.random.default_rng(0), np.linspace(0, 5, n)
    y = rng.normal(3 * np.exp(-x / 1.5) + 0.5, 0.05) + 2 * (rng.random(n) < 0.08)
    start = {"a": 2.0, "tau": 1.0, "c": 0.3}

    def decay(x, a, tau, c):
        return a * np.exp(-x / tau) + c

    def peer():
        """It is told the scale of the ordinary rows, which we have to find."""
        loss = {"method": "trf", "loss": "cauchy", "f_scale": 0.12}
        return curve_fit(decay, x, y, list(start.values()), **loss)[0]

    def check(mine, params):
        assert (np.abs(mine[0] - params) < mine[1]).all(), (mine, params)

    mine = ours(x, y, "decay", noise="robust", start=start)
    return Race(mine, {"curve_fit, Cauchy loss": peer}, check)


def correlated(n):
    x = np.arange(float(n))
    return x, 1 + x / n + lfilter([1], [1, -0.6], np.random.default_rng(0).normal(size=n))


def known_covariance(n):
    x, y = correlated(n)
    matrix, design = 0.6 ** np.abs(x[:, None] - x), sm.add_constant(x)
    peers = {"statsmodels GLS": theirs(lambda: sm.GLS(y, design, matrix).fit())}

    def call():
        return ours(x, y, LINE, noise=cw.Covariance(matrix), rescale=True)()

    return Race(call, peers, agree(1e-8, 1e-8))


def serial(n):
    x, y = correlated(n)
    design = sm.add_constant(x)
    peers = {"statsmodels GLSAR": theirs(lambda: sm.GLSAR(y, design, 1).iterative_fit(10))}
    # GLSAR drops the first row and takes its correlation as exact, so its errors are smaller.
    check = agree(0.6, 0.6) if n < 1000 else agree(0.05, 0.01)
    return Race(ours(x, y, LINE, noise="ar1"), peers, check)


def constant_cv(n):
    x = np.linspace(0, 10, n)
    y = (1 + 2 * x) * np.random.default_rng(0).normal(1, 0.05, n)
    design, family = sm.add_constant(x), partial(sm.families.Gamma, sm.families.links.Identity())
    peers = {"statsmodels GLM": theirs(lambda: sm.GLM(y, design, family()).fit())}
    return Race(ours(x, y, LINE, noise="proportional"), peers, agree(0.01))


CASES = [
    Case(f"{job}, {n:,} rows", partial(prepare, n))
    for job, prepare, sizes in [
        ("York line", york, (10, 100_000)),
        ("Decay with errors in x", decay_with_x_errors, (50, 50_000)),
        ("Poisson, log-linear", log_linear_counts, (50, 200_000)),
        ("Poisson decay, start searched for", decaying_counts, (50, 200_000)),
        ("Poisson, linear", linear_counts, (50, 200_000)),
        ("Robust line", partial(outliers, columns=1), (50, 100_000)),
        ("Robust decay, with a start", decay_with_outliers, (300,)),
        ("Robust, 8 columns", partial(outliers, columns=8), (2000,)),
        ("Line with proportional noise", constant_cv, (50, 100_000)),
        ("Known covariance", known_covariance, (50, 1500)),
        ("AR(1) line", serial, (60, 500_000)),
    ]
    for n in sizes
]
