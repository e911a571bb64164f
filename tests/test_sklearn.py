import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import curvewise as cw
from curvewise.sklearn import CurveRegressor

SETTINGS = [
    {"model": "poly:3"},
    {"model": "poly:6", "prior": "auto"},
    {"model": cw.Splines(8, span=(0, 4)), "prior": "auto"},
    {"model": "poly:3", "prior": cw.Ridge("loo")},
    {"model": "a*exp(-x/tau) + c"},
]


@pytest.fixture
def table(rng):
    X = rng.normal(size=(80, 4))
    return X, 2 + X @ [1, -2, 0, 3] + rng.normal(0, 0.5, 80)


@pytest.fixture
def curve(rng):
    X = rng.uniform(0, 4, (90, 1))
    return X, 3 * np.exp(-X[:, 0]) + 1 + rng.normal(0, 0.05, 90)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learn_s_own_checks_pass():
    results = check_estimator(CurveRegressor(), on_fail=None)
    assert [each for each in results if each["status"] not in ("passed", "skipped")] == []
    assert sum(each["status"] == "passed" for each in results) > 50


@pytest.mark.parametrize("weights", [None, np.arange(80) % 4, np.linspace(0.1, 3, 80), 2.5])
@pytest.mark.parametrize(
    ("prior", "peer"),
    [(None, linear_model.LinearRegression()), (cw.Ridge(7), linear_model.Ridge(7))],
)
def test_it_agrees_with_scikit_learn(table, prior, peer, weights):
    ours = CurveRegressor(prior=prior).fit(*table, sample_weight=weights)
    peer.fit(*table, sample_weight=weights)
    assert_allclose(ours.coef_, peer.coef_, rtol=1e-9)
    assert_allclose(ours.intercept_, peer.intercept_, rtol=1e-9)


def test_std_is_that_of_a_new_reading(table):
    X, y = table
    design = np.column_stack([np.ones(80), X])
    variance = np.linalg.lstsq(design, y)[1] / 75
    leverage = np.diag(design @ np.linalg.pinv(design))
    std = CurveRegressor().fit(X, y).predict(X, return_std=True)[1]
    assert_allclose(std, np.sqrt(variance * (1 + leverage)), rtol=1e-10)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_whole_weights_are_repeats_and_zero_drops_a_row(curve, settings, rng):
    X, y = curve
    counts = rng.integers(0, 4, 90)
    weighted = CurveRegressor(**settings).fit(X, np.where(counts, y, 1e6), sample_weight=counts)
    repeated = CurveRegressor(**settings).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.predict(X, True), repeated.predict(X, True), rtol=1e-7)
    assert weighted.fit_.n == counts.sum()


def test_huge_counts_cost_a_basis_nothing(curve):
    counts = np.full(90, 10**12)
    weighted = CurveRegressor("poly:2").fit(*curve, sample_weight=counts)
    assert_allclose(weighted.coef_, CurveRegressor("poly:2").fit(*curve).coef_, rtol=1e-9)
    with pytest.raises(cw.InputError, match="too many"):
        CurveRegressor("decay").fit(*curve, sample_weight=counts)


@pytest.mark.parametrize("kind", ["none", "counts", "precisions", "late precisions"])
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_partial_fits_add_up_to_one_fit(curve, settings, kind, rng):
    X, y = curve
    weights = rng.uniform(0.5, 2, 90) if "precisions" in kind else rng.integers(0, 3, 90)
    if kind == "late precisions":
        weights[:30] = weights[60:] = 1
    weights = None if kind == "none" else weights
    pieces = CurveRegressor(**settings)
    for part in np.split(np.arange(90), 3):
        pieces.partial_fit(X[part], y[part], None if weights is None else weights[part])
    whole = CurveRegressor(**settings).fit(X, y, weights)
    assert_allclose(pieces.predict(X, True), whole.predict(X, True), rtol=1e-6)


def test_partial_fit_from_single_rows_keeps_no_rows(table):
    X, y = table
    estimator, sizes = CurveRegressor(), []
    for i in range(80):
        sizes.append(len(pickle.dumps(estimator.partial_fit(X[i : i + 1], y[i : i + 1]))))
    assert sizes[-1] == sizes[20]
    assert_allclose(estimator.coef_, CurveRegressor().fit(X, y).coef_, rtol=1e-9)


def test_a_grid_search_in_a_pipeline_finds_the_model(curve):
    models = ["poly:1", cw.Polynomial(2), "a*exp(-x/tau) + c"]
    grid = {"curveregressor__model": models}
    pipeline = make_pipeline(StandardScaler(), CurveRegressor())
    search = GridSearchCV(pipeline, grid, cv=KFold(3), error_score="raise").fit(*curve)
    assert search.best_index_ == 2
    assert search.best_estimator_.predict(curve[0], return_std=True)[1].max() < 0.08


def test_a_formula_uses_the_names_of_a_frame(table):
    frame = pd.DataFrame(table[0], columns=list("uvwz"))
    estimator = CurveRegressor("a*u + b*v + c*z + d").fit(frame, table[1])
    assert_allclose(estimator.fit_.params, [1, -2, 3, 2], atol=0.2)
    assert estimator.score(frame, table[1]) > 0.95
    assert not hasattr(estimator, "coef_")


@pytest.mark.parametrize("weights", [-np.ones(80), np.full(80, np.nan), np.ones(3), np.zeros(80)])
def test_bad_weights_are_refused(table, weights):
    with pytest.raises(cw.InputError, match="sample_weight"):
        CurveRegressor().fit(*table, sample_weight=weights)
