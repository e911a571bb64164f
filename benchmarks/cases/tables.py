"""Data as users hold it, and what they ask next, on simulated data."""

import datetime
from functools import partial

import lmfit
import numpy as np
import pandas as pd
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import brentq, curve_fit
from scipy.signal import lfilter

import curvewise as cw
from benchmarks.harness import Case, Race

START = {"a": 40.0, "k": 0.5, "c": 2.0}


def decay(x, a, k, c):
    return a * np.exp(-k * x) + c


def shuffled(count):
    rng = np.random.default_rng(count)
    x = rng.uniform(0, 10, count)
    return rng, x, rng.normal(size=count)


def by_label(count, model):
    rng, x, noise = shuffled(count)
    y = noise + (decay(x, 50, 0.4, 3) if model is decay else 2 + 3 * x)
    frame = pd.DataFrame({"x": x, "y": y, "lot": rng.choice([f"L{k}" for k in range(50)], count)})

    def one(x, y):
        if model is decay:
            return curve_fit(decay, x, y, list(START.values()))[0]
        return np.polyfit(x, y, 2, cov=True)[0][::-1]

    return Race(
        lambda: cw.fit_many("x", "y", model, data=frame, by="lot").params,
        {"groupby loop": lambda: [one(g.x.values, g.y.values) for _, g in frame.groupby("lot")]},
        partial(assert_allclose, rtol=1e-4, atol=1e-8),
    )


def dates(count):
    _, x, noise = shuffled(count)
    times = [datetime.datetime(2020, 1, 1) + datetime.timedelta(days) for days in x.tolist()]

    def peer():
        parsed = pd.to_datetime(times)
        return np.polyfit((parsed - parsed.min()) / pd.Timedelta(days=1), x + noise, 1, cov=True)[0]

    return Race(
        lambda: cw.fit(times, x + noise, "poly:1").params[1],
        {"pandas + polyfit": lambda: peer()[0]},
        assert_allclose,
    )


def summary(count):
    _, x, noise = shuffled(count)

    def ours():
        return (fit := cw.fit(x, x + noise, "poly:2")).params, str(fit)

    def peer():
        fit = sm.OLS(x + noise, np.vander(x, 3, increasing=True)).fit()
        return fit.params, str(fit.summary())

    return Race(ours, {"statsmodels": peer}, lambda a, b: assert_allclose(a[0], b[0], atol=1e-9))


def misfit_band(count):
    _, x, noise = shuffled(count)
    y, grid = decay(x, 50, 0.4, 3) + np.sin(1.5 * x) + noise, np.linspace(0.1, 9.9, 500)

    def peer():
        fit = lmfit.Model(decay).fit(y, x=x, **START)
        return fit.eval(x=grid), fit.eval_uncertainty(x=grid)

    return Race(
        lambda: cw.fit(x, y, decay).band(grid).mean,
        {"lmfit": peer},
        lambda ours, theirs: assert_allclose(ours, theirs[0], rtol=1e-4),
    )


def unnamed_noise(count, kind):
    """The default finds the noise. The peer is told it, and reweights once or whitens."""
    _, x, noise = shuffled(count)
    x, start = np.sort(x) if kind == "ar1" else x, list(START.values())
    y = decay(x, 50, 0.4, 3)
    y += lfilter([1], [1, -0.6], noise) if kind == "ar1" else 0.05 * y * noise

    def whiten(values):
        return values[1:] - 0.6 * values[:-1]

    def peer():
        if kind == "ar1":
            return curve_fit(lambda x, *p: whiten(decay(x, *p)), x, whiten(y), start)[0]
        first = curve_fit(decay, x, y, start)[0]
        return curve_fit(decay, x, y, first, decay(x, *first))[0]

    check = partial(assert_allclose, rtol=1e-3)
    return Race(lambda: cw.fit(x, y, decay).params, {"curve_fit": peer}, check)


def calibration(count):
    _, x, noise = shuffled(5000)
    fit, truth = cw.fit(x, decay(x, 50, 0.4, 3) + 0.1 * noise, decay), np.linspace(1, 6, count)
    readings, params = fit(truth), fit.params

    def loop():
        return [brentq(lambda x, y=y: decay(x, *params) - y, 0, 10) for y in readings[::20]]

    return Race(
        lambda: fit.invert(readings).value[::20],
        {"brentq loop, no intervals": loop},
        assert_allclose,
        peer_scale=20,
    )


CASES = [
    Case("Parabolas by 50 text labels, 200,000 rows", partial(by_label, 200_000, "poly:2")),
    Case("Decays by 50 text labels, 200,000 rows, no start", partial(by_label, 200_000, decay)),
    Case("Line on a list of 200,000 datetimes", partial(dates, 200_000)),
    Case("Parabola and its summary, 200,000 rows in no order", partial(summary, 200_000)),
    Case("Decay through a wave and its band, 200,000 rows", partial(misfit_band, 200_000)),
    Case(
        "Decay with relative noise, 200,000 rows, no start",
        partial(unnamed_noise, 200_000, "relative"),
    ),
    Case(
        "Decay with correlated noise, 200,000 rows, no start",
        partial(unnamed_noise, 200_000, "ar1"),
    ),
    Case("Inverse prediction of 20,000 readings", partial(calibration, 20_000)),
]
