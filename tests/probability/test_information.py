import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, polygamma

import curvewise as cw
from curvewise.probability import fisher_information, kl_divergence


@pytest.mark.parametrize(
    ("f", "g", "expected"),
    [
        ([0.5, 0.5], [0.9, 0.1], 0.510826),
        ([0.9, 0.1], [0.5, 0.5], 0.368064),
        ([1, 0], [1, 1], np.log(2)),
        ([1, 1], [1, 0], np.inf),
        (stats.bernoulli(0.5), stats.bernoulli(0.1), 0.510826),
        (stats.poisson(300), stats.poisson(310), 300 * np.log(30 / 31) + 10),
        (stats.norm(0, 1e-15), stats.norm(1e-15, 2e-15), np.log(2) - 0.25),
        (cw.Normal(0, 1), cw.Normal([1, 1], 4), 2 * np.log(2) - 0.5),
        (cw.Normal(0, [[2, 1], [1, 2]]), cw.Normal(0, 1), 1 - np.log(3) / 2),
        (stats.expon(scale=2), stats.expon(), 1 - np.log(2)),
        (stats.beta(3, 2), stats.uniform(), -stats.beta(3, 2).entropy()),
        (stats.norm(), stats.expon(), np.inf),
        (stats.cauchy(), stats.norm(), np.inf),
        (stats.cauchy(), stats.cauchy(2), np.log(2)),
    ],
)
def test_divergences(f, g, expected):
    assert kl_divergence(f, g) == pytest.approx(expected, abs=5e-7)


@pytest.mark.parametrize(
    ("family", "at", "expected"),
    [
        (stats.bernoulli, 0.25, 16 / 3),
        (lambda odds: stats.bernoulli(expit(odds)), np.log(1 / 3), 0.1875),
        (stats.bernoulli, 1e-9, 1 / (1e-9 * (1 - 1e-9))),
        (stats.poisson, 40, 1 / 40),
        (stats.cauchy, 0, 0.5),
        (stats.gamma, 2.5, polygamma(1, 2.5)),
        (lambda scale: stats.expon(scale=scale), 1e-15, 1e30),
    ],
)
def test_information(family, at, expected):
    assert fisher_information(family, at) == pytest.approx(expected, rel=1e-7)


def test_an_information_matrix():
    information = fisher_information(lambda w: stats.norm(*w), [1e6, 2])
    assert_allclose(information, np.diag([1 / 4, 2 / 4]), atol=1e-8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kl_divergence([1, 1], stats.norm()), "one kind"),
        (lambda: kl_divergence([1, 1], [1]), "outcomes"),
        (lambda: kl_divergence([1, -1], [1, 1]), "negative"),
        (lambda: fisher_information(lambda top: stats.uniform(0, top), 1), "support moves"),
        (lambda: fisher_information(stats.bernoulli, 2), "valid value"),
        (lambda: fisher_information(stats.bernoulli, 1), "edge"),
        (lambda: fisher_information(abs, 2), "frozen"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(cw.InputError, match=message):
        call()
