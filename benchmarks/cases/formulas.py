"""Formulas and functions, on simulated data and on NIST's problems. The peers get a start."""

from functools import partial

import numpy as np
from scipy.optimize import curve_fit
from scipy.special import erf

import curvewise as cw
from benchmarks.harness import Case, Race
from benchmarks.nist import PUBLIC_DATA, nonlinear_problems

PEAK = "a*exp(-(x - mu)**2/(2*s**2)) + c"
DECAYS = "a*exp(-x/r) + b*exp(-x/s) + c"
RINGING = "a*exp(-x/tau)*sin(w*x + phi) + c"


def peak(x, a, mu, s, c):
    return a * np.exp(-((x - mu) ** 2) / (2 * s**2)) + c


def decays(x, a, r, b, s, c):
    return a * np.exp(-x / r) + b * np.exp(-x / s) + c


def ringing(x, a, tau, w, phi, c):
    return a * np.exp(-x / tau) * np.sin(w * x + phi) + c


def lorentzian(x, a, mu, g, c):
    return a / (1 + ((x - mu) / g) ** 2) + c


def tanh_edge(x, a, mu, s, c):
    return a * np.tanh((x - mu) / s) + c


def erf_edge(x, a, mu, s, c):
    return a * erf((x - mu) / s) + c


def logistic(x, a, mu, s, c):
    return a / (1 + np.exp(-(x - mu) / s)) + c


def hill(x, a, n, k, c):
    return a * x**n / (k**n + x**n) + c


def sine(x, a, w, phi, c):
    return a * np.sin(w * x + phi) + c


def two_decays(x, a, r, b, s):
    return a * np.exp(-x / r) + b * np.exp(-x / s)


# The formula, the same as a function, the truth, and a start.
MODELS = {
    "peak": (PEAK, peak, (3.0, 5.2, 0.9, 1.0), (2.5, 5.0, 1.1, 0.8)),
    "decays": (DECAYS, decays, (3.0, 0.4, 2.0, 3.0, 1.0), (2.0, 0.6, 2.5, 2.0, 0.5)),
    "ringing": (RINGING, ringing, (2.0, 4.0, 5.0, 0.7, 1.0), (1.5, 3.0, 5.1, 0.4, 0.8)),
}
OF_PEAK = MODELS["peak"][2:]
FOUR_PARAMETERS = {
    "Lorentzians": ("a/(1 + ((x - mu)/g)**2) + c", lorentzian, *OF_PEAK),
    "tanh edges": ("a*tanh((x - mu)/s) + c", tanh_edge, *OF_PEAK),
    "erf edges": ("a*erf((x - mu)/s) + c", erf_edge, *OF_PEAK),
    "logistic curves": ("a/(1 + exp(-(x - mu)/s)) + c", logistic, *OF_PEAK),
    "Hill curves": ("a*x**n/(k**n + x**n) + c", hill, (3.0, 2.5, 4.0, 1.0), (2.5, 2.0, 3.5, 0.8)),
    "sines": ("a*sin(w*x + phi) + c", sine, (2.0, 1.5, 0.7, 1.0), (1.5, 1.53, 0.4, 0.8)),
    "double decays": (
        "a*exp(-x/r) + b*exp(-x/s)",
        two_decays,
        (3.0, 0.5, 2.0, 4.0),
        (2.5, 0.6, 2.5, 3.5),
    ),
}
MODELS |= FOUR_PARAMETERS


def one_fit(name, n, *, started=True, traced=False, bounded=False):
    formula, function, truth, guess = MODELS[name]
    x = np.linspace(0, 10, n)
    y = function(x, *truth) + np.random.default_rng(0).normal(0, 0.05, n)
    names = function.__code__.co_varnames[1 : len(truth) + 1]
    ours = {"start": dict(zip(names, guess, strict=True))} if started else {}
    theirs = {"bounds": (0, np.inf)} if bounded else {}
    if bounded:
        ours["bounds"] = dict.fromkeys(names, (0, None))

    def fit():
        result = cw.fit(x, y, function if traced else formula, **ours)
        return result.params, result.stderr

    def peer():
        params, cov = curve_fit(function, x, y, guess, **theirs)
        return params, np.sqrt(cov.diagonal())

    def check(ours, theirs):
        assert (np.abs(ours[0] - theirs[0]) < 0.01 * theirs[1]).all()
        np.testing.assert_allclose(ours[1], theirs[1], rtol=1e-3)

    return Race(fit, {"curve_fit": peer}, check)


def nist():
    import lmfit

    problems = nonlinear_problems()
    known = {name: getattr(np, name) for name in ("exp", "sin", "cos", "arctan", "pi")}

    def as_lmfit(problem):
        columns = "x1, x2" if problem.x.ndim > 1 else "x"
        text = f"lambda {columns}, {', '.join(problem.params)}: {problem.formula}"
        # The peer is given compiled functions, its fastest form; the text is NIST's.
        model = lmfit.Model(eval(text, known), independent_vars=columns.split(", "))
        values = dict(zip(columns.split(", "), np.atleast_2d(problem.x.T), strict=True))
        return partial(model.fit, problem.y, model.make_params(**problem.starts[0]), **values)

    fits = [as_lmfit(problem) for problem in problems]

    def peer():
        with np.errstate(all="ignore"):
            return [fit(nan_policy="propagate").chisqr for fit in fits]

    def check(ours, _theirs):
        assert all(problem.is_reached_by(rss) for problem, rss in zip(problems, ours, strict=True))

    return Race(
        lambda: [cw.fit(p.x, p.y, p.formula, noise="normal").rss for p in problems],
        {"lmfit": peer},
        check,
    )


CASES = [
    Case("Gaussian peak, 64 points, with a start", partial(one_fit, "peak", 64), 5),
    Case("Gaussian peak, 1e6 points, with a start", partial(one_fit, "peak", 10**6), 8),
    Case("Gaussian peak, 64 points, no start", partial(one_fit, "peak", 64, started=False)),
    Case("Gaussian peak, 1e6 points, no start", partial(one_fit, "peak", 10**6, started=False)),
    Case(
        "Gaussian peak as a Python function, 64 points", partial(one_fit, "peak", 64, traced=True)
    ),
    Case("Two decays with bounds, 500 points", partial(one_fit, "decays", 500, bounded=True)),
    Case("Damped sine, 20,000 points, with a start", partial(one_fit, "ringing", 20_000)),
]
if PUBLIC_DATA.is_dir():
    CASES.append(Case("NIST's 27 nonlinear problems, no start", nist, 1))
