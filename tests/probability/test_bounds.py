import math

import pytest
from scipy import stats

import curvewise as cw
from curvewise import probability as p


@pytest.mark.parametrize("power", [1, 2, 4])
def test_two_point_distributions_reach_the_bounds(power):
    assert p.markov_bound(5**power / 5, 5, power) == pytest.approx(1 / 5)
    assert p.chebyshev_bound(1, power) == pytest.approx(1 / power**2)


def test_a_hundred_tosses():
    assert 2 * stats.binom(100, 0.5).cdf(40) == pytest.approx(0.056888, abs=5e-7)
    assert p.chebyshev_bound(0.25, 0.1, n=100) == pytest.approx(0.25)
    exact_rate = p.kl_divergence([0.6, 0.4], [0.5, 0.5])
    bound = p.chernoff_bound(lambda lam: math.log(math.cosh(lam / 2)), 0.1, n=100)
    assert bound == pytest.approx(math.exp(-100 * exact_rate))


@pytest.mark.parametrize("sd", [1e-15, 1, 1e15])
def test_two_sigma(sd):
    assert stats.norm.sf(2) == pytest.approx(0.022750, abs=5e-7)
    assert p.subgaussian_bound(sd**2, 2 * sd) == pytest.approx(0.135335, abs=5e-7)
    assert p.chernoff_bound(lambda lam: (lam * sd) ** 2 / 2, 2 * sd) == pytest.approx(math.exp(-2))


def test_a_generating_function_that_ends():
    bound = p.chernoff_bound(lambda lam: -lam - math.log(1 - lam), 30)
    assert bound == pytest.approx(31 * math.exp(-30), rel=1e-9, abs=0)


def test_sample_sizes_are_the_least_that_do():
    assert p.sample_size(0.25, 0.1, risk=0.25) == 100
    n = p.sample_size(0.25, 0.1, bound="subgaussian")
    assert p.subgaussian_bound(0.25, 0.1, n) <= 0.025 < p.subgaussian_bound(0.25, 0.1, n - 1)
    with pytest.raises(cw.InputError, match="Did you mean 'chebyshev'"):
        p.sample_size(1, 1, bound="chebychev")
