from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest

import curvewise as cw
from tests.textbook import SINE, sparse_problem

PRIORS = [cw.Ridge(0.01), cw.Ridge("loo"), cw.Ridge(), cw.Lasso(0.1), cw.Lasso("cv")]


@pytest.mark.parametrize("prior", PRIORS, ids=str)
def test_each_point_is_the_fit_at_its_penalty(prior):
    fit = cw.fit(*SINE, "poly:4", prior=prior)
    path, measures = fit.path, {"leave-one-out error": "loo", "log evidence": "log_evidence"}
    assert path.at.min() <= path.chosen == fit.prior.lam <= path.at.max()
    for index in range(5, len(path.at), 25):
        other = cw.fit(*SINE, "poly:4", prior=replace(fit.prior, lam=path.at[index]))
        np.testing.assert_allclose(path.params[index], other.params, rtol=1e-7, atol=1e-10)
        if path.measure != "cross-validated error":
            expected = getattr(other, measures.get(path.measure, "rss"))
            assert path.scores[index] == pytest.approx(expected)


def test_the_search_of_ard_climbs_from_nothing_to_the_fit(rng):
    x, y, _ = sparse_problem(rng, 100, 6)
    fit = cw.fit(x, y, "linear", prior="ard")
    path = fit.path
    assert not path.params[0, 1:].any() and (np.diff(path.scores) >= 0).all()
    np.testing.assert_allclose(path.params[-1], fit.params, atol=1e-9)


def test_the_plot_shows_standardised_coefficients_under_their_names(rng):
    x, y, _ = sparse_problem(rng, 60, 3)
    fit = cw.fit({"$a$": 1e6 * x[:, 0], "_b": x[:, 1], "c": x[:, 2]}, y, "linear", prior=cw.Lasso())
    figure = fit.path.plot()
    figure.canvas.draw()
    assert len(figure.axes[0].get_legend().get_texts()) == 4
    assert figure.axes[0].lines[0].get_ydata()[-1] == pytest.approx(3, abs=0.6)
    assert "cross-validated error" in repr(fit.path)
    plt.close(figure)


@pytest.mark.parametrize("name", ["path", "history"])
def test_a_plain_fit_says_how_to_get_one(name):
    with pytest.raises(cw.InputError, match="Pass"):
        getattr(cw.fit(*SINE, "poly:3"), name)
