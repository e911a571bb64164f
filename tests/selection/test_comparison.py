import json

import matplotlib.pyplot as plt
import numpy as np
import pytest
import statsmodels.api as sm

import curvewise as cw
from curvewise.regression.folds import deal
from tests.textbook import SINE, sine

DEGREES = [cw.Polynomial(degree) for degree in range(10)]
MIXED = ["poly:1", "poly:3", ("poly:7", "auto"), ("splines:8", "auto"), "a*sin(w*x) + c"]
every_rule = pytest.mark.parametrize("by", ["evidence", "loo", "cv", "holdout", "aicc", "bic"])


@pytest.fixture
def wave(rng):
    x = rng.uniform(0, 1, 40)
    return x, sine(x) + 0.2 * rng.normal(size=40)


def test_worked_training_and_integration_errors():
    comparison = cw.compare(*SINE, DEGREES, "truth", truth=sine)
    assert comparison.train_error[3] / 2 == pytest.approx(0.04582, abs=5e-6)
    np.testing.assert_allclose(comparison.scores[[0, 3, 9]], [0.6476, 0.1990, 0.5090], atol=5e-5)
    assert comparison.best.model.degree == 3


def test_the_weight_of_the_training_error(rng):
    x = rng.uniform(0, 1, 100_000)
    test = x, sine(x) + rng.uniform(-0.8, 0.8, len(x))
    mixed = cw.compare(*SINE, DEGREES, "holdout", test=test, train_weight=0.3)
    np.testing.assert_allclose(mixed.test_error[[3, 9]] / 2, [0.135, 0.430], rtol=0.02)
    np.testing.assert_allclose(mixed.scores, 0.3 * mixed.train_error + 0.7 * mixed.test_error)
    assert mixed.ranking[0] == 3
    assert cw.compare(*SINE, DEGREES, "holdout", test=test, train_weight=1).ranking[0] == 9


def test_the_test_error_peaks_where_parameters_match_rows_and_then_falls(rng):
    errors = []
    for _ in range(15):
        x = rng.normal(size=(220, 5))
        truth, features = x.mean(axis=1) * 5**0.5, np.maximum(x @ rng.normal(size=(5, 100)), 0)
        y, prior = truth[:20] + 0.2 * rng.normal(size=20), cw.Ridge(0, penalize_constant=True)
        errors.append([])
        for part in (features[:, :10], features[:, :20], features):
            test, models = (part[20:], truth[20:]), [(cw.Linear(intercept=False), prior)]
            errors[-1] += [cw.compare(part[:20], y, models, "holdout", test=test).scores[0]]
    few, matched, many = np.median(errors, axis=0)
    assert many < few < 2 < matched


def test_evidence_weights_and_shared_triangles_match_single_fits(rng):
    x = rng.uniform(0, 1, 3000)
    y, sigma = x + 0.1 * x**2 + 0.1 * rng.normal(size=3000), rng.uniform(0.1, 0.2, 3000)
    models = [*DEGREES[:5], ("poly:4", "auto"), ("gaussians:5", "auto"), ("gaussians:5", None)]
    comparison = cw.compare(x, y, models, sigma=sigma)
    pairs = (each if isinstance(each, tuple) else (each, None) for each in models)
    fits = [cw.fit(x, y, model, prior=prior, sigma=sigma) for model, prior in pairs]
    evidence = np.array([fit.log_evidence for fit in fits])
    shares = np.exp(evidence - evidence.max())
    np.testing.assert_allclose(comparison.weights, shares / shares.sum(), rtol=1e-6)
    for ours, single in zip(comparison.fits, fits, strict=True):
        np.testing.assert_allclose(ours.params, single.params, rtol=1e-7)
    curves = np.array([fit(x) for fit in fits])
    np.testing.assert_allclose(comparison.average(x), comparison.weights @ curves, atol=1e-8)


@pytest.mark.parametrize(("by", "folds"), [("cv", 5), ("loo", 40)])
@pytest.mark.parametrize(
    "entry",
    [
        {"model": "poly:4"},
        {"model": "poly:6", "prior": cw.Ridge(0.01)},
        {"model": "poly:6", "prior": cw.Lasso(0.1)},
        {"model": cw.Gaussians(centers=np.linspace(0, 1, 6)), "prior": "ard"},
        {"model": cw.Splines(6, span=(0, 1))},
        {"model": "a*sin(w*x)", "start": {"a": 1, "w": 6}},
    ],
    ids=str,
)
def test_held_out_errors_are_those_of_fitting_again(wave, by, folds, entry):
    (x, y), sigma = wave, np.linspace(0.1, 0.3, 40)
    comparison, gaps = cw.compare(x, y, [entry], by, sigma=sigma), []
    for fold in deal(comparison.best.rows, folds, 0):
        rest = np.setdiff1d(np.arange(40), fold)
        fit = cw.fit(x[rest], y[rest], sigma=sigma[rest], **entry)
        gaps += list((fit(x[fold]) - y[fold]) / sigma[fold])
    assert comparison.scores[0] == pytest.approx(np.mean(np.square(gaps)), rel=1e-6)


def test_information_criteria_match_statsmodels(wave):
    x, y = wave
    peer = sm.OLS(y, np.vander(x, 4)).fit()
    for by, charge in (("aicc", 10 + 60 / 34), ("bic", 5 * np.log(40))):
        assert cw.compare(x, y, ["poly:3"], by).scores[0] == pytest.approx(charge - 2 * peer.llf)


@every_rule
def test_units_and_row_order_do_not_change_the_weights(rng, wave, by):
    (x, y), order = wave, rng.permutation(40)
    weights = cw.compare(x, y, MIXED, by).weights
    moved = cw.compare(1e-15 * x[order], 1e15 * y[order], MIXED, by).weights
    np.testing.assert_allclose(moved, weights, atol=1e-5)
    assert weights[0] < 0.01 and weights.sum() == pytest.approx(1)


@every_rule
def test_exact_data_choose_the_simplest_exact_model(by):
    x = np.linspace(-1, 3, 25)
    assert cw.compare(x, 1 + x - 0.7 * x**2, DEGREES[6::-1], by).best.model.degree == 2


def test_all_models_see_the_same_rows(wave):
    x, y = wave
    data = {"t": x, "v": np.where(np.arange(40) < 3, np.nan, y)}
    comparison = cw.compare("t", "v", {"curve": "auto", "cubic": "poly:3"}, "cv", data=data)
    assert [(fit.n, fit.dropped) for fit in comparison.fits] == [(37, 3), (37, 3)]
    assert comparison.names == ("curve", "cubic")


def test_an_entry_can_bring_its_own_noise(wave):
    x, y = wave
    y[::9] += 5
    assert cw.compare(x, y, ["poly:3", {"model": "poly:3", "noise": "robust"}]).ranking == (1, 0)


def test_a_failed_fit_spares_the_others(wave):
    failing = {"model": "poly:3", "solver": cw.GradientDescent(10.0)}
    comparison = cw.compare(*wave, [failing, "poly:3"], "loo")
    assert comparison.fits[0] is None and comparison.weights.tolist() == [0, 1]
    assert "diverged" in repr(comparison) and comparison.names[1] == "poly:3 (2)"
    assert json.loads(json.dumps(comparison.to_dict(), allow_nan=False))["scores"][0] is None
    with pytest.raises(cw.FitError, match="diverged"):
        cw.compare(*wave, [failing])


@pytest.mark.parametrize("models", [DEGREES, {"<b>$x$": "poly:1", "_y": "poly:3"}])
def test_it_prints_and_plots(models):
    comparison = cw.compare(*SINE, models, "cv")
    assert comparison.table().rows[0][0] == comparison.names[comparison.ranking[0]]
    assert "<b>" not in comparison._repr_html_()
    figure = comparison.plot()
    figure.canvas.draw()
    drawn = np.concatenate(figure.axes[0].lines[1].get_data())
    assert np.isin(comparison.test_error, drawn).all()
    plt.close(figure)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"models": [("poly:3", cw.Lasso())]}, "lasso has no evidence"),
        ({"models": []}, "between 1"),
        ({"models": "poly:3"}, "list or a dict"),
        ({"models": [{"model": "poly:1", "priors": "auto"}]}, "Did you mean 'prior'"),
        ({"by": "aic"}, "Did you mean 'aicc'"),
        ({"by": "cv", "folds": 11}, "11 folds"),
        ({"by": "holdout", "test": 1.5}, "between 0 and 1"),
        ({"by": "loo", "train_weight": 2}, "between 0 and 1"),
        ({"train_weight": 0.5}, "needs a test error"),
        ({"test": SINE}, "holdout"),
        ({"by": "truth"}, "truth="),
    ],
)
def test_bad_requests_are_refused(arguments, named):
    with pytest.raises(cw.InputError, match=named):
        cw.compare(*SINE, **{"models": DEGREES[:3], **arguments})


def test_bic_of_counts_uses_their_own_likelihood(rng):
    x = np.linspace(0, 1, 30)
    counts = rng.poisson(np.exp(1 + 2 * x))
    peer = sm.GLM(counts, np.vander(x, 2), sm.families.Poisson()).fit()
    comparison = cw.compare(x, counts, ["exp(a + b*x)"], "bic", noise="poisson")
    assert comparison.scores[0] == pytest.approx(peer.bic_llf)
    with pytest.raises(cw.InputError, match="varying"):
        cw.compare(x, counts, ["poly:2"], "aicc", noise="varying")


@pytest.mark.parametrize("noise", [0.3, 1e-3, 0])
def test_a_smooth_spline_does_not_outweigh_the_line_that_it_holds(rng, noise):
    x, models = np.linspace(0, 1, 50), ["poly:1", ("splines:20", "auto")]
    sets = 1 + 2 * x + noise * rng.normal(size=(15, 50))
    assert np.median([cw.compare(x, y, models).weights[0] for y in sets]) > 0.45


@pytest.mark.parametrize("by", ["evidence", "cv"])
def test_the_model_of_a_fitted_polynomial_formula_is_ranked_like_its_text(by, rng):
    x = np.linspace(0, 5, 40)
    y = 1 + x + 0.3 * x**2 + rng.normal(0, 0.1, 40)
    models = cw.fit(x, y, "quadratic").model, "quadratic"
    fitted, written = (cw.compare(x, y, [model, "poly:1"], by).scores for model in models)
    assert fitted == pytest.approx(written)
