"""The batch backend, against single fits."""

import numpy as np
import pytest

import curvewise as cw
from curvewise.data.gathering import gather
from curvewise.models.formula.model import Formula
from curvewise.models.short_names import as_model
from curvewise.optimise.batch import fit_curves
from curvewise.regression.constraints import Constraints, box_of

X = np.linspace(0, 10, 64)
ANYWHERE = [1, 0.5, 0.15, -1], [9, 9.5, 2, 1]


def simulate(rng, text, limits, count, x=None):
    model, truths = Formula(text, ["x"]), rng.uniform(*limits, (count, len(limits[0])))
    xs = np.broadcast_to(X if x is None else x, (count, 64))
    curves = np.array([model.evaluate(own, truth) for own, truth in zip(xs, truths, strict=True)])
    return model, truths, curves + rng.normal(0, 0.05, curves.shape)


@pytest.mark.parametrize(
    ("text", "limits"),
    [
        ("gaussian", ANYWHERE),
        ("sine", ([1, 0.1, -3, -1], [3, 2.5, 3, 1])),
        ("exp(-x/tau) + 1/(1 + exp((m - x)/s))", ([0.3, 3, 0.2], [3, 8, 1])),
    ],
)
def test_unlike_curves_reach_their_optima_with_no_start(text, limits, rng):
    model, truths, y = simulate(rng, text, limits, 1500)
    box, x = box_of(None, model.names), X[None, :, None]
    found = fit_curves(model, x, y, None, box)
    best = fit_curves(model, x, y, None, box._replace(start=truths))
    assert found.ok.all()
    assert (np.abs(found.params - best.params) < 1e-3 * 0.05 * best.stderr).all()


@pytest.mark.parametrize(
    "start", [None, {"a": 3, "mu": 5, "sigma": 1, "c": 0}, {"mu": 5, "sigma": 1}]
)
@pytest.mark.parametrize("shared", [True, False])
def test_each_curve_gets_its_single_fit(start, shared, rng):
    x = rng.uniform(0, 10, (1 if shared else 30, 64))
    model, _, y = simulate(rng, "gaussian", ([2, 4.5, 0.7, -0.1], [4, 5.5, 1.3, 0.1]), 30, x)
    y[rng.random(y.shape) < 0.1] = np.nan
    sigma, options = rng.uniform(0.03, 0.1, x.shape), {"start": start, "bounds": {"c": (0, None)}}
    found = fit_curves(model, x[..., None], y, sigma, box_of(Constraints(**options), model.names))
    for i in range(30):
        single = cw.fit(x[i % len(x)], y[i], model, sigma=sigma[i % len(x)], **options)
        np.testing.assert_allclose(found.params[i], single.params, rtol=1e-7, atol=1e-8)
        np.testing.assert_allclose(found.stderr[i], single.stderr, rtol=1e-6)
        assert (found.rss[i], found.n[i]) == pytest.approx((single.rss, single.n), rel=1e-10)


def test_hopeless_curves_spare_the_rest(rng):
    model, truths, y = simulate(rng, "logistic", ([1, 1, 3], [3, 2, 7]), 8)
    y[0], y[1], y[2, 2:] = np.nan, X > 5, np.nan
    found = fit_curves(model, X[None, :, None], y, None, box_of(None, model.names))
    assert found.ok.tolist() == [False] + [True] * 7
    assert np.isnan(found.params[0]).all()
    assert np.isinf(found.stderr[1]).tolist() == [False, True, True]
    assert found.rank[2] <= 2
    np.testing.assert_allclose(found.params[3:], truths[3:], rtol=0.15)


def test_a_function_that_cannot_be_traced(rng):
    formula, _, y = simulate(rng, "decay", ([1, 0.5, 0], [3, 4, 1]), 10)
    function = as_model(lambda x, a, tau, c: a * np.exp(-np.asarray(x) / tau) + c)
    box = box_of(Constraints(fixed={"c": 0.5}), formula.names)
    called, taped = (
        fit_curves(model, X[None, :, None], y, None, box)
        for model in (function.bind(gather(X, y[0])), formula)
    )
    np.testing.assert_allclose(called.params, taped.params, rtol=1e-5)
    np.testing.assert_allclose(called.stderr, taped.stderr, rtol=1e-5)


def test_threads_change_nothing(rng, monkeypatch):
    model, _, y = simulate(rng, "gaussian", ANYWHERE, 5000)
    results, finished = [], []
    for threads in "13":
        monkeypatch.setenv("CURVEWISE_THREADS", threads)
        box = box_of(None, model.names)
        results.append(fit_curves(model, X[None, :, None], y, None, box, 0, finished.append))
    np.testing.assert_array_equal(results[0].params, results[1].params)
    assert sum(finished) == 10_000
