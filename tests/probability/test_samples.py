import numpy as np
import pytest
from numpy.testing import assert_allclose

import curvewise as cw
from curvewise import probability as p

Y = np.array([1.0, 3, 4, 8, 9])


def test_two_heads_and_a_tail():
    posterior = p.coin_posterior(2, 3)
    peak = p.laplace(posterior.logpdf, 0.5)
    assert peak.mean[0] == pytest.approx(2 / 3)
    assert posterior.pdf(2 / 3) == pytest.approx(16 / 9)
    assert -posterior.pdf(2 / 3) / peak.cov[0, 0] == pytest.approx(-24)
    assert p.coin_posterior(2, 3, prior=(20, 0.5)).args == (22, 1.5)


def test_a_toss_splits_the_prior_variance():
    after = [p.coin_posterior(heads, 1) for heads in (0, 1)]
    total = p.total_variance([1, 1], [d.mean() for d in after], [d.var() for d in after])
    assert_allclose(total, [1 / 2, 1 / 12, 1 / 18, 1 / 36])


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_a_gaussian_sample(offset):
    estimate = p.gaussian_ml(Y + offset)
    assert_allclose(estimate[:3], [5 + offset, 9.2, 11.5])
    assert_allclose(estimate.hessian, np.diag([-0.543478, -0.029537]), atol=5e-7)
    assert p.standard_error(Y + offset) == pytest.approx(1.516575, abs=5e-7)
    assert_allclose(p.standard_error(np.column_stack([Y, 2 * Y])), [1.516575, 3.03315], atol=5e-7)


def test_a_mean_with_unknown_noise():
    posterior = p.mean_posterior(Y)
    assert_allclose(posterior.args, [3, 5, 1.751190], atol=5e-7)
    assert posterior.pdf(5) == pytest.approx(0.209887, abs=5e-7)
    assert p.laplace(posterior.logpdf, 0).sd[0] == pytest.approx(p.standard_error(Y))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: p.coin_posterior(3, 2), "heads first"),
        (lambda: p.coin_posterior(0, 2, (0, 0)), "no distribution"),
        (lambda: p.coin_posterior(0, 2, 1), "pair"),
        (lambda: p.gaussian_ml([0.1] * 3), "all equal"),
        (lambda: p.mean_posterior([1, 2]), "at least 3"),
        (lambda: p.standard_error([1]), "at least 2"),
        (lambda: p.standard_error([1, np.nan]), "is nan"),
        (lambda: p.total_variance([1], [1, 2], [1]), "every case"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(cw.InputError, match=message):
        call()
