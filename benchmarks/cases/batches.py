"""Many simulated curves at once. Peers that need a loop get a start and a share of the curves."""

import warnings
from functools import partial

import numpy as np
from scipy.optimize import curve_fit
from scipy.signal import lfilter

import curvewise as cw
from benchmarks.cases.formulas import FOUR_PARAMETERS, MODELS
from benchmarks.harness import Case, Race

LOOPED = 300


def simulate(name, count, n):
    """The truths differ from curve to curve by up to a tenth, and a frequency by a hundredth."""
    _, function, truth, _ = MODELS[name]
    rng, x = np.random.default_rng(0), np.linspace(0, 10, n)
    reach = [0.01 if value == "w" else 0.1 for value in names_of(function)]
    truths = truth * (1 + reach * rng.uniform(-1, 1, (count, len(truth))))
    return x, function(x, *truths.T[..., None]), rng


def names_of(function):
    return function.__code__.co_varnames[1 : function.__code__.co_argcount]


def numbers(*arguments, **options):
    fits = cw.fit_many(*arguments, **options)
    return fits.params, fits.stderr


def from_covariances(pairs):
    params, covariances = map(np.array, zip(*pairs, strict=True))
    return params, np.sqrt(covariances.diagonal(axis1=1, axis2=2))


def check(ours, theirs):
    count = len(theirs[0])
    assert np.isfinite(ours).all()
    assert (np.abs(ours[0][:count] - theirs[0]) < 0.01 * theirs[1]).all()
    np.testing.assert_allclose(ours[1][:count], theirs[1], rtol=2e-3)


def formulas(name, count, n, *, started=True, messy=False):
    formula, function, truth, guess = MODELS[name]
    x, mean, rng = simulate(name, count, n)
    y, sigma = mean + rng.normal(0, 0.05, mean.shape), None
    if messy:
        y = np.where(rng.random(y.shape) < 0.05, np.nan, y).astype(np.float32, order="F")
        # From the rougher guess the peer loses some curves.
        sigma, guess = rng.uniform(0.04, 0.06, y.shape), truth
    start = dict(zip(names_of(function), guess, strict=True)) if started else None

    def one(i):
        if not messy:
            return curve_fit(function, x, y[i], guess)
        return curve_fit(function, x, y[i], guess, sigma[i], True, nan_policy="omit")

    return Race(
        partial(numbers, x, y, formula, start=start, sigma=sigma),
        {"curve_fit loop": lambda: from_covariances(map(one, range(LOOPED)))},
        check,
        count / LOOPED,
    )


def counts(count, n):
    from iminuit import Minuit

    formula, function, _, guess = MODELS["peak"]
    x, mean, rng = simulate("peak", count, n)
    y, guess = rng.poisson(20 * mean), np.multiply(guess, (20, 1, 1, 20))

    def one(seen):
        def misfit(params):
            mean = function(x, *params)
            return 2 * (mean - seen * np.log(mean)).sum()

        minuit = Minuit(misfit, guess)
        minuit.tol = 1e-3
        return np.array(minuit.migrad().values), np.array(minuit.covariance)

    def agree(ours, theirs):
        # The peer's errors come from the observed information, and ours from the expected.
        assert (np.abs(ours[0][:50] - theirs[0]) < 0.01 * theirs[1]).all()
        np.testing.assert_allclose(ours[1][:50], theirs[1], rtol=0.2)

    return Race(
        partial(numbers, x, y, formula, noise="poisson"),
        {"iminuit loop": lambda: from_covariances(map(one, y[:50]))},
        agree,
        count / 50,
    )


def noisy(kind, count, n):
    """The default finds the noise. The peer is told it, and reweights once or whitens."""
    formula, function, _, guess = MODELS["peak"]
    x, mean, rng = simulate("peak", count, n)
    errors, gain = rng.normal(0, 0.05, mean.shape), np.sqrt(1 - 0.6**2)
    errors[:, 0] /= gain
    y = mean * (1 + errors) if kind == "relative" else mean + lfilter([1], [1, -0.6], errors)

    def whiten(values):
        return np.r_[gain * values[0], values[1:] - 0.6 * values[:-1]]

    def one(line):
        if kind == "ar1":
            return curve_fit(lambda x, *p: whiten(function(x, *p)), x, whiten(line), guess)
        first = curve_fit(function, x, line, guess)[0]
        return curve_fit(function, x, line, first, function(x, *first))

    def agree(ours, theirs):
        assert np.median(np.abs(ours[0][:LOOPED] - theirs[0]) / theirs[1]) < 0.1
        assert abs(np.median(ours[1][:LOOPED] / theirs[1]) - 1) < 0.1

    return Race(
        partial(numbers, x, y, formula),
        {"curve_fit loop": lambda: from_covariances(map(one, y[:LOOPED]))},
        agree,
        count / LOOPED,
    )


def outliers(count, n):
    formula, function, _, guess = MODELS["peak"]
    x, mean, rng = simulate("peak", count, n)
    y = rng.normal(mean, 0.05) + 2 * (rng.random(mean.shape) < 0.08)
    one = partial(curve_fit, function, x, p0=guess, method="trf", loss="cauchy", f_scale=0.12)

    def agree(ours, theirs):
        """The two losses differ."""
        assert np.median(np.abs(ours[0][:50] - theirs[0]) / ours[1][:50]) < 0.3

    start = dict(zip(names_of(function), guess, strict=True))
    ours = partial(numbers, x, y, formula, noise="robust", start=start)
    peers = {"curve_fit loop, Cauchy loss": lambda: from_covariances(map(one, y[:50]))}
    return Race(ours, peers, agree, count / 50)


def errors_in_x(count, n):
    import odrpack

    formula, function, _, guess = MODELS["peak"]
    true, mean, rng = simulate("peak", count, n)
    x, y = rng.normal(true, 0.05, mean.shape), rng.normal(mean, 0.05)

    def one(i):
        weights = {"weight_x": 400.0, "weight_y": 400.0}
        fit = odrpack.odr_fit(lambda x, b: function(x, *b), x[i], y[i], guess, **weights)
        return fit.beta, fit.cov_beta

    start = dict(zip(names_of(function), guess, strict=True))
    ours = partial(numbers, x, y, formula, sigma=0.05, sigma_x=0.05, start=start)
    peers = {"odrpack loop": lambda: from_covariances(map(one, range(100)))}
    return Race(ours, peers, check, count / 100)


def penalised(rule, count, n, columns):
    from sklearn.linear_model import BayesianRidge, RidgeCV

    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, columns))
    y = rng.normal(rng.normal(size=(count, columns)) @ x.T)
    if rule == "loo":
        ridge = RidgeCV(np.geomspace(1e-3, 1e3, 25), alpha_per_target=True)
        peers, share = {"RidgeCV, all at once": lambda: ridge.fit(x, y.T).coef_}, count
    else:
        share = 50
        peers = {"BayesianRidge loop": lambda: [BayesianRidge().fit(x, a).coef_ for a in y[:50]]}

    def agree(ours, theirs):
        assert np.median(np.abs(ours[0][:share, 1:] - theirs) / ours[1][:share, 1:]) < 0.1

    return Race(partial(numbers, x, y, "linear", prior=cw.Ridge(rule)), peers, agree, count / share)


def lassos(count, n, columns):
    from sklearn.linear_model import Lasso

    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, columns))
    y = rng.normal(rng.normal(size=(count, columns)) @ x.T)
    return Race(
        lambda: cw.fit_many(x, y, "linear", prior=cw.Lasso(0.1 * n)).params[:, 1:],
        {"sklearn Lasso, all at once": lambda: Lasso(0.1).fit(x, y.T).coef_},
        partial(np.testing.assert_allclose, atol=0.01),
    )


def counts_on_a_basis(count, n):
    import statsmodels.api as sm

    x = np.linspace(0, 1, n)
    y = np.random.default_rng(0).poisson(20 + 30 * x * (1 - x), (count, n))
    design, family = np.vander(x, 4, True), sm.families.Poisson(sm.families.links.Identity())

    def one(line):
        with warnings.catch_warnings(action="ignore"):
            fit = sm.GLM(line, design, family).fit()
        return fit.params, fit.cov_params()

    peers = {"statsmodels GLM loop": lambda: from_covariances(map(one, y[:50]))}
    return Race(partial(numbers, x, y, "poly:3", noise="poisson"), peers, check, count / 50)


def polynomials(count, n, degree):
    x, rng = np.linspace(0, 10, n), np.random.default_rng(0)
    y = rng.normal(size=(count, degree + 1)) @ np.vander(x / 10, degree + 1).T
    y += rng.normal(0, 0.05, y.shape)
    columns = np.ascontiguousarray(y.T)

    def peer():
        params, cov = np.polyfit(x, columns, degree, cov=True)
        return params[::-1].T, np.sqrt(cov.diagonal())[:, ::-1]

    return Race(partial(numbers, x, y, cw.Polynomial(degree)), {"polyfit": peer}, check)


def polynomials_on_own_x(count, n, degree):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, (count, n))
    y = (1 + x / 10) ** degree + rng.normal(0, 0.05, x.shape)

    def loop():
        pairs = (np.polyfit(x[i], y[i], degree, cov=True) for i in range(LOOPED))
        return [array[:, ::-1] for array in from_covariances(pairs)]

    ours = partial(numbers, x, y, cw.Polynomial(degree))
    return Race(ours, {"polyfit loop": loop}, check, count / LOOPED)


def dose_responses(count):
    from iminuit import Minuit
    from iminuit.cost import LeastSquares

    def hill(x, bottom, top, ec50, n):
        return bottom + (top - bottom) / (1 + (ec50 / x) ** n)

    rng, x = np.random.default_rng(0), np.geomspace(0.001, 10, 9).repeat(2)
    y = hill(x, 0, 1, 10 ** rng.uniform(-1.5, -0.5, (count, 1)), 1.2)
    y, share = y + rng.normal(0, 0.03, y.shape), 30

    def one(line):
        fit = Minuit(LeastSquares(x, line, 0.03, hill), 0, 1, 0.1, 1)
        fit.limits["ec50"] = (1e-6, None)
        fit.migrad().minos(cl=0.95)
        return [
            [v + e.lower, v + e.upper]
            for v, e in zip(fit.values, fit.merrors.values(), strict=True)
        ]

    def agree(ours, theirs):
        assert (np.abs(ours[:share] - theirs) < 0.02 * np.diff(theirs)).all()

    return Race(
        lambda: cw.fit_many(x, y, "hill", sigma=0.03).interval(),
        {"iminuit MINOS loop": lambda: np.array(list(map(one, y[:share])))},
        agree,
        count / share,
    )


CASES = [
    Case("200,000 Gaussian peaks, with a start", partial(formulas, "peak", 200_000, 64), 350),
    Case(
        "200,000 Gaussian peaks, no start",
        partial(formulas, "peak", 200_000, 64, started=False),
        150,
    ),
    *(
        Case(f"200,000 {name}, with a start", partial(formulas, name, 200_000, 64), 200)
        for name in FOUR_PARAMETERS
    ),
    Case(
        "3,000 damped sines of 301 points, no start",
        partial(formulas, "ringing", 3000, 301, started=False),
    ),
    Case(
        "5,000 double decays: float32, weights, gaps",
        partial(formulas, "decays", 5000, 200, messy=True),
    ),
    Case("5,000 peaks of Poisson counts, no start", partial(counts, 5000, 64)),
    Case("50,000 peaks with relative noise, no start", partial(noisy, "relative", 50_000, 64)),
    Case("50,000 peaks with correlated noise, no start", partial(noisy, "ar1", 50_000, 64)),
    Case("5,000 peaks with outliers, with a start", partial(outliers, 5000, 64)),
    Case("5,000 peaks with errors in x, with a start", partial(errors_in_x, 5000, 64)),
    Case("5,000 cubics of Poisson counts", partial(counts_on_a_basis, 5000, 64)),
    Case("5,000 ridges by the evidence, 100 x 10", partial(penalised, "evidence", 5000, 100, 10)),
    Case('5,000 ridges by "loo", 100 x 10', partial(penalised, "loo", 5000, 100, 10)),
    Case("1,000 lassos of a given strength, 100 x 10", partial(lassos, 1000, 100, 10)),
    Case("1,000 Hill curves with profile intervals", partial(dose_responses, 1000)),
    Case("50,000 cubics of 64 points", partial(polynomials, 50_000, 64, 3)),
    Case("100 cubics of 64 points", partial(polynomials, 100, 64, 3)),
    Case("200,000 lines of 8 points", partial(polynomials, 200_000, 8, 1)),
    Case("500 polynomials of degree 9, 5,000 points", partial(polynomials, 500, 5000, 9)),
    Case("20,000 parabolas, each on its own x", partial(polynomials_on_own_x, 20_000, 25, 2)),
]
