"""`curvewise.scipy.curve_fit` beside SciPy's, on a simulated Gaussian peak with a start."""

from functools import partial

import numpy as np
from scipy import optimize

from benchmarks.cases.formulas import MODELS
from benchmarks.harness import Case, Race
from curvewise.scipy import curve_fit

_, PEAK, TRUTH, GUESS = MODELS["peak"]


def fresh_lambda():
    return lambda x, a, mu, s, c: a * np.exp(-((x - mu) ** 2) / (2 * s**2)) + c


def untraceable():
    return lambda x, a, mu, s, c: PEAK(np.asarray(x), a, mu, s, c)


def race(make, n, **options):
    x = np.linspace(0, 10, n)
    y = PEAK(x, *TRUTH) + np.random.default_rng(0).normal(0, 0.05, n)

    def check(ours, theirs):
        errors = np.sqrt(theirs[1].diagonal())
        assert (np.abs(ours[0] - theirs[0]) < 0.01 * errors).all()
        assert (np.abs(ours[1] - theirs[1]) < 1e-3 * np.outer(errors, errors)).all()

    return Race(
        lambda: curve_fit(make(), x, y, GUESS, **options),
        {"SciPy": lambda: optimize.curve_fit(make(), x, y, GUESS, **options)},
        check,
    )


CASES = [
    Case("curve_fit, a fresh lambda, 64 points", partial(race, fresh_lambda, 64)),
    Case("curve_fit, a fresh lambda, 500,000 points", partial(race, fresh_lambda, 500_000)),
    Case(
        "curve_fit with sigma and bounds, 300 points",
        partial(race, fresh_lambda, 300, sigma=np.linspace(0.04, 0.06, 300), bounds=(0, 10)),
    ),
    Case("curve_fit, untraceable, 64 points", partial(race, untraceable, 64)),
    Case("curve_fit, untraceable, 5,000 points", partial(race, untraceable, 5000)),
    Case("curve_fit, untraceable, 500,000 points", partial(race, untraceable, 500_000)),
]
