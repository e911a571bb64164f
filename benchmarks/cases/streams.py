"""Sequential learning, and the scikit-learn estimator. All data are simulated."""

from functools import partial

import numpy as np
from numpy.testing import assert_allclose

import curvewise as cw
from benchmarks.harness import Case, Race


def _table(n, columns):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, columns))
    return x, x @ rng.normal(size=columns) + rng.normal(size=n)


def _agree(ours, theirs, tolerance=1e-7):
    assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


def _single_rows(columns, as_dicts=False, n=5000):
    from river.linear_model import BayesianLinearRegression

    x, y = _table(n, columns)
    names = [f"f{j}" for j in range(columns)]
    dicts, y = [dict(zip(names, row, strict=True)) for row in x.tolist()], y.tolist()
    rows = dicts if as_dicts else list(x)

    def ours():
        stream = cw.Stream(cw.Linear(intercept=False), sigma=1, prior=cw.Normal(0, 1))
        for row, value in zip(rows, y, strict=True):
            stream.add(row, value)
        return stream.fit()(x[0])

    def river():
        model = BayesianLinearRegression(alpha=1, beta=1)
        for row, value in zip(dicts, y, strict=True):
            model.learn_one(row, value)
        return model.predict_one(dicts[0])

    return Race(ours, {"river learn_one": river}, _agree)


def _estimator(n, columns, prior, peer, tolerance=1e-7, weighted=False):
    from sklearn import linear_model

    from curvewise.sklearn import CurveRegressor

    x, y = _table(n, columns)
    weights = 1.0 + np.arange(n) % 3 if weighted else None

    def coefficients(estimator):
        return lambda: estimator.fit(x, y, sample_weight=weights).coef_

    return Race(
        coefficients(CurveRegressor(prior=prior)),
        {f"sklearn {peer}": coefficients(getattr(linear_model, peer)())},
        partial(_agree, tolerance=tolerance),
    )


def _cross_validation():
    from sklearn.linear_model import LinearRegression
    from sklearn.model_selection import cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import PolynomialFeatures

    from curvewise.sklearn import CurveRegressor

    x, y = _table(50_000, 1)
    peer = make_pipeline(PolynomialFeatures(5, include_bias=False), LinearRegression())
    return Race(
        lambda: cross_val_predict(CurveRegressor("poly:5"), x, y),
        {"sklearn pipeline": lambda: cross_val_predict(peer, x, y)},
        _agree,
    )


CASES = [
    Case("Stream, 5000 single rows of 10 features", partial(_single_rows, 10)),
    Case("Stream, 5000 single rows of 10 features as dicts", partial(_single_rows, 10, True)),
    Case("Stream, 5000 single rows of 100 features", partial(_single_rows, 100)),
    Case("CurveRegressor, 200 x 5", partial(_estimator, 200, 5, None, "LinearRegression")),
    Case("CurveRegressor, 2e5 x 50", partial(_estimator, 200_000, 50, None, "LinearRegression")),
    Case(
        "CurveRegressor, 2e5 x 50, weighted",
        partial(_estimator, 200_000, 50, None, "LinearRegression", weighted=True),
    ),
    Case("CurveRegressor, ridge, 2e5 x 50", partial(_estimator, 200_000, 50, cw.Ridge(1), "Ridge")),
    Case(
        "CurveRegressor, evidence, 1e5 x 50",
        partial(_estimator, 100_000, 50, cw.Ridge("evidence"), "BayesianRidge", 1e-5),
    ),
    Case("CurveRegressor, degree 5, 5 folds of 5e4 rows", _cross_validation),
]
