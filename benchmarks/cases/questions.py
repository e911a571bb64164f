"""Profile intervals and joint fits, on simulated data."""

from functools import partial

import numpy as np
from iminuit import Minuit
from iminuit.cost import LeastSquares
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit, least_squares
from scipy.sparse import csr_array

import curvewise as cw
from benchmarks.harness import Case, Race

START = {"a": 4.0, "tau": 1.5, "c": 0.8}


def decay(x, a, tau, c):
    return a * np.exp(-x / tau) + c


def decaying(count):
    x = np.linspace(0, 6, count)
    return x, decay(x, 5, 2, 1) + 0.2 * np.random.default_rng(count).normal(size=count)


def profiles(count):
    x, y = decaying(count)

    def minos():
        minuit = Minuit(LeastSquares(x, y, 0.2, decay), **START).migrad().minos(cl=0.95)
        reaches = [(error.lower, error.upper) for error in minuit.merrors.values()]
        return np.array(minuit.values)[:, None] + reaches

    return Race(
        lambda: cw.fit(x, y, decay, sigma=0.2, start=START).interval(),
        {"iminuit": minos},
        lambda ours, theirs: assert_allclose(ours, theirs, atol=0.01 * np.ptp(theirs, 1).min()),
    )


def bootstrap(count, draws=500):
    x, y = decaying(count)
    fit = cw.fit(x, y, decay)

    def loop():
        resampled = fit(x) + np.random.default_rng(0).choice(fit.residuals, (draws, count))
        return np.std([curve_fit(decay, x, each, fit.params)[0] for each in resampled], axis=0)

    return Race(
        lambda: fit.bootstrap(draws).stderr,
        {"curve_fit loop": loop},
        partial(assert_allclose, rtol=0.2),
    )


def joint(count):
    rng = np.random.default_rng(count)
    x, groups = np.tile(np.linspace(0, 6, 12), count), np.repeat(np.arange(count), 12)
    heights = rng.uniform(3, 8, count)
    y = decay(x, heights[groups], 2, 1) + 0.2 * rng.normal(size=len(x))

    def residuals(p):
        return decay(x, p[:-2][groups], *p[-2:]) - y

    options = {"method": "lm"}
    if count > 50:
        own = csr_array((np.ones(len(x)), (np.arange(len(x)), groups)), (len(x), count + 2))
        options = {"jac_sparsity": own.toarray() + (np.arange(count + 2) >= count)}
    start = {**START, "a": 5.0}
    return Race(
        lambda: cw.fit(x, y, decay, groups=groups, shared=["tau", "c"], start=start).params,
        {"least_squares": lambda: least_squares(residuals, [5] * count + [1.5, 0.8], **options).x},
        partial(assert_allclose, rtol=1e-4),
    )


CASES = [
    Case("Decay and its profile intervals, 30 points", partial(profiles, 30)),
    Case("Decay and its profile intervals, 1e5 points", partial(profiles, 100_000)),
    Case("Bootstrap of a decay, 500 refits of 50 points", partial(bootstrap, 50)),
    Case("Joint decay, 20 groups", partial(joint, 20)),
    Case("Joint decay, 1000 groups", partial(joint, 1000)),
]
