import pickle

import numpy as np
import pytest
from iminuit import Minuit
from iminuit.cost import LeastSquares
from scipy import stats
from scipy.optimize import brentq

import curvewise as cw

X = np.linspace(0, 6, 9)


def decay(x, a, tau, c):
    return a * np.exp(-x / tau) + c


@pytest.fixture
def y(rng):
    return decay(X, 5, 2, 1) + 0.2 * rng.normal(size=len(X))


def minos(cost, start):
    minuit = Minuit(cost, *start)
    minuit.tol, minuit.strategy = 1e-4, 2
    minuit.migrad().minos(cl=0.95)
    errors = [(error.lower, error.upper) for error in minuit.merrors.values()]
    return np.array(minuit.values)[:, None] + errors


def close(found, expected, fit, share=2e-3):
    return (abs(found - expected) <= share * fit.stderr[:, None]).all()


def test_profiles_are_those_of_minos(y):
    fit = cw.fit(X, y, decay, sigma=0.2)
    assert close(fit.interval(), minos(LeastSquares(X, y, 0.2, decay), fit.params), fit, 0.01)
    assert fit["tau"].upper - fit["tau"].value > 1.3 * (fit["tau"].value - fit["tau"].lower)


def test_profiles_of_counts_on_a_basis(rng):
    counts = rng.poisson(2 + X)

    def deviance(c0, c1):
        mean = np.maximum(c0 + c1 * X, 1e-9)
        return 2 * (mean - counts * np.log(mean)).sum()

    fit = cw.fit(X, counts, "poly:1", noise="poisson")
    assert close(fit.interval(), minos(deviance, fit.params), fit, 0.01)


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
def test_with_unknown_noise_a_limit_is_where_the_f_test_rejects(y, level):
    fit = cw.fit(X, y, "decay")
    for limit in fit.estimate("tau", level).interval:
        rss = np.linalg.lstsq(np.c_[np.exp(-X / limit), np.ones(9)], y)[1][0]
        assert (rss / fit.rss - 1) * 6 == pytest.approx(stats.f.ppf(level, 1, 6), rel=1e-3)


@pytest.mark.parametrize(("unit", "offset"), [(1e-15, 0), (1e15, 0), (1, 1.7e9)])
def test_intervals_carry_the_units(rng, unit, offset):
    x = np.linspace(-4, 4, 25)
    y = 3 * np.exp(-(x**2)) + 0.3 * rng.normal(size=25)
    plain, moved = cw.fit(x, y, "gaussian"), cw.fit(offset + x * unit, y / unit, "gaussian")
    limits = (moved.interval().T - [0, offset, 0, 0]) * [unit, 1 / unit, 1 / unit, unit]
    assert close(limits.T, plain.interval(), plain)


def test_a_decay_that_may_be_a_line_has_no_upper_limit(rng):
    fit = cw.fit(X, decay(X, 5, 12, 1) + 0.1 * rng.normal(size=9), "decay", sigma=0.1)
    assert cw.fit(X, fit.rows.y, "poly:1", sigma=0.1).rss - fit.rss < 3.84
    assert 0 < fit["tau"].lower < fit["tau"].value < fit["tau"].upper == np.inf


def test_a_step_has_a_least_steepness_and_a_place_between_two_rows(rng):
    x = np.arange(16.0)
    fit = cw.fit(x, (x > 7.5) + 0.01 * rng.normal(size=16) * (abs(x - 7.5) > 1), "logistic")
    assert 4 < fit["k"].lower < fit["k"].upper == np.inf
    assert 7 <= fit["x0"].lower < fit["x0"].upper <= 8


def test_an_interval_ends_at_a_bound(rng):
    y = X - 0.2 + 0.2 * rng.normal(size=9)
    fit = cw.fit(X, y, "poly:1", sigma=0.2, bounds={"c0": (0, None)})

    def rise(c0):
        return cw.fit(X, y, "poly:1", sigma=0.2, fixed={"c0": c0}).rss - fit.rss - 1.959964**2

    assert fit["c0"].interval == pytest.approx((0, brentq(rise, 0, 5)), rel=1e-3)


def test_fixed_and_exact_parameters_have_no_width():
    fit = cw.fit(X, decay(X, 5, 2, 1), "decay", fixed={"c": 1})
    assert fit.interval() == pytest.approx(np.array([[5, 5], [2, 2], [1, 1]]))


def test_a_prior_narrows_a_profile(y):
    prior = cw.Normal([5, 2, 1], [1, 0.04, 1])

    def cost(a, tau, c):
        return np.sum((y - decay(X, a, tau, c)) ** 2) / 0.04 - 2 * prior.logpdf([a, tau, c])

    fit = cw.fit(X, y, "decay", sigma=0.2, prior=prior)
    assert close(fit.interval(), minos(cost, fit.params), fit, 0.01)


@pytest.mark.parametrize(
    ("formula", "function"),
    [("tau*log(2)", lambda tau: tau * np.log(2)), ("1/tau", lambda tau: 1 / tau)],
)
def test_a_function_of_one_parameter_maps_its_interval(y, formula, function):
    fit = cw.fit(X, y, "decay")
    derived = fit.derive(formula)
    assert derived.value == pytest.approx(function(fit["tau"].value))
    assert derived.interval == pytest.approx(sorted(map(function, fit["tau"].interval)), rel=1e-3)


def test_a_derived_quantity_is_the_parameter_of_a_rewritten_model(y):
    derived = cw.fit(X, y, "decay").derive("a*tau")
    direct = cw.fit(X, y, "area/tau*exp(-x/tau) + c")["area"]
    assert (derived.stderr, *derived.interval) == pytest.approx(
        (direct.stderr, *direct.interval), rel=1e-3
    )


def test_a_ratio_has_fieller_s_interval(y):
    fit = cw.fit(X, y, "poly:1")
    for root in fit.derive("-c0/c1").interval:
        band = fit.band(root)
        assert min(abs(band.lower), abs(band.upper)) < 1e-3 * band.sd
    line = fit.derive("c0 + 2*c1")
    assert line.interval == pytest.approx((fit.band(2).lower, fit.band(2).upper))


def test_a_determined_combination_of_undetermined_parameters(y):
    fit, plain = cw.fit(X, y, "a*b*exp(-x/tau) + c"), cw.fit(X, y, "decay")
    assert fit.derive("a*b").stderr == pytest.approx(plain["a"].stderr)
    assert fit.derive("a + b").stderr == np.inf


@pytest.mark.parametrize(
    ("formula", "words"), [("tao*2", "tau"), ("log(-tau)", "not finite"), (3, "Give a formula")]
)
def test_a_bad_formula_is_refused(y, formula, words):
    with pytest.raises(cw.InputError, match=words):
        cw.fit(X, y, "decay").derive(formula)


def test_fits_and_estimates_pickle_after_profiling(y):
    fit = cw.fit(X, y, "decay")
    estimate = fit.derive("2*tau")
    assert pickle.loads(pickle.dumps(estimate)).upper == estimate.upper
    assert pickle.loads(pickle.dumps(fit))["tau"].upper == fit["tau"].upper


def test_the_picture_of_a_profile_meets_the_threshold_at_the_limits(y):
    fit = cw.fit(X, y, "decay", sigma=0.2)
    values, rises = fit.plot_profile("tau").axes[0].lines[0].get_data()
    assert np.interp(fit["tau"].interval, values, rises) == pytest.approx(3.841, rel=0.01)


@pytest.mark.parametrize("by", ["residuals", "rows"])
@pytest.mark.parametrize("model", ["poly:2", "decay"])
def test_the_bootstrap_confirms_honest_errors_in_any_row_order(rng, model, by):
    x = np.linspace(0, 6, 200)
    y = decay(x, 5, 2, 1) + 0.5 * rng.normal(size=200)
    fit = cw.fit(x, y, model)
    check = fit.bootstrap(400, by=by)
    assert check.stderr == pytest.approx(fit.stderr, rel=0.2)
    assert close(check.interval(), fit.interval(), fit, 0.7)
    assert "bootstrap stderr" in str(check)
    backwards = cw.fit(x[::-1], y[::-1], model).bootstrap(3, by=by)
    assert backwards.samples == pytest.approx(check.samples[:3])


def test_a_derived_limit_is_found_though_the_linear_guess_crosses_a_pole():
    x = np.linspace(0, 4, 7)
    y = decay(x, 3.5, 6.5, -1) + 0.06 * np.array([1, -1, -1, 1, 1, -1, 0.3])
    fit = cw.fit(x, y, "a*exp(-x/tau) + c")
    assert fit["tau"].upper == np.inf
    assert fit.derive("1/tau").upper == pytest.approx(1 / fit["tau"].lower, rel=2e-3)


def test_a_quantity_that_grows_fast_still_has_a_limit(y):
    fit = cw.fit(X, y, "a*exp(-x/tau) + c")
    assert np.log(fit.derive("exp(40*tau)").upper) / 40 == pytest.approx(fit["tau"].upper, 1e-3)


def test_overflow_does_not_end_the_profile_of_a_redundant_shift(y):
    assert cw.fit(X, y, "a*exp(-(x - x0)/tau)")["x0"].interval == (-np.inf, np.inf)


def test_an_idle_bound_leaves_the_intervals_alone_far_from_zero(y):
    plain = cw.fit(X + 1.7e9, y, "poly:2")
    bounded = cw.fit(X + 1.7e9, y, "poly:2", bounds={"c2": (0, None)})
    assert bounded.interval() == pytest.approx(plain.interval(), rel=1e-3)


def test_a_derived_value_that_rounding_has_destroyed_is_refused(y):
    near, far = cw.fit(X, y, "poly:2"), cw.fit(X + 1.7e9, y, "poly:2")
    place = "-c1/(2*c2)"
    assert far.derive(place).stderr == pytest.approx(near.derive(place).stderr, rel=1e-5)
    with pytest.raises(cw.FitError, match="x - x0"):
        far.derive("c0 - c1^2/(4*c2)")


def test_each_profile_checks_borrowed_rows(rng):
    x = rng.uniform(0, 6, 140_000)
    y = decay(x, 5, 2, 0) + rng.normal(size=len(x))
    fit = cw.fit(x, y, "a*exp(-x/tau)", start={"a": 5, "tau": 2})
    assert fit["a"].lower < fit["a"].value
    y *= 2
    with pytest.raises(cw.InputError, match="y has changed"):
        fit.interval()


def test_the_bootstrap_determines_no_more_than_the_fit(y):
    check = cw.fit(np.column_stack([X, X]), y, "linear").bootstrap(20)
    assert np.isinf(check.stderr).tolist() == [False, True, True]
    assert check.interval()[1].tolist() == [-np.inf, np.inf]


def test_draws_that_miss_a_whole_group_are_left_out(y):
    groups = np.arange(len(X)) < 2
    check = cw.fit(X, y + 100 * groups, "poly:0", groups=groups).bootstrap(100, by="rows")
    assert check.failed and check.samples[:, 1].min() > 100


def test_a_sample_stands_in_for_the_many_rows_of_a_misfit(rng, monkeypatch):
    x = rng.uniform(0, 6, 20_000)
    y = decay(x, 5, 2, 1) + 0.2 * np.sin(2 * x) + rng.normal(0, 0.1, len(x))
    sampled = cw.fit(x, y, decay, noise="auto")
    assert sampled.noise.name == "misfit"
    limits = sampled.interval()
    monkeypatch.setattr("curvewise.likelihoods.misfit._LEAST_SAMPLE", len(x))
    exact = cw.fit(x, y, decay, noise="auto").interval()
    assert 0 < (abs(limits - exact) / np.ptp(exact, axis=1, keepdims=True)).max() < 0.005


def test_balanced_replicates_have_the_intervals_of_their_means(rng):
    y = decay(X, 5, 2, 1)[:, None] + rng.normal(0, 0.2, (9, 1)) + rng.normal(0, 0.1, (9, 30))
    fit = cw.fit(X.repeat(30), y.ravel(), decay, noise="replicates")
    assert fit.interval() == pytest.approx(cw.fit(X, y.mean(axis=1), decay).interval(), rel=0.01)
