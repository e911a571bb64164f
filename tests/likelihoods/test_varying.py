import numpy as np
import pytest
from numpy.testing import assert_allclose

import curvewise as cw

X = np.linspace(0, 1, 2000)


@pytest.mark.parametrize("sigma", [0.01 * 100**X, 0.01 + X, 1.01 - X, 0.1 + np.sin(np.pi * X) ** 2])
def test_the_noise_is_learned_and_the_errors_are_nearly_those_of_knowing_it(rng, sigma):
    y = rng.normal(1 + 2 * X, sigma)
    fit, knowing = cw.fit(X, y, "poly:1", noise="varying"), cw.fit(X, y, "poly:1", sigma=sigma)
    assert_allclose(fit.band(X[100:-100], of="data").sd, sigma[100:-100], rtol=0.25)
    assert_allclose(fit.stderr, knowing.stderr, rtol=0.3)
    assert (np.abs(fit.params - knowing.params) < knowing.stderr).all()
    assert fit.log_evidence > cw.fit(X, y, "poly:1").log_evidence + 50


def test_even_noise_costs_little(rng):
    y = rng.normal(X)
    fit, plain = cw.fit(X, y, "poly:1", noise="varying"), cw.fit(X, y, "poly:1")
    assert_allclose(fit.stderr, plain.stderr, rtol=0.06)
    assert plain.log_evidence - 10 < fit.log_evidence < plain.log_evidence


def test_with_several_columns_it_follows_the_curve(rng):
    x = rng.uniform(0, 1, (2000, 2))
    fit = cw.fit(x, (1 + 5 * x.sum(axis=1)) * rng.normal(1, 0.05, 2000), "linear", noise="varying")
    assert_allclose(fit.band([[0.2, 0.2], [0.9, 0.7]], of="data").sd, [0.15, 0.45], rtol=0.15)


def test_the_automatic_curve_is_quiet_before_the_crash(public_data):
    fit = cw.fit("times", "accel", data=public_data / "real" / "mcycle.csv", noise="varying")
    before, during = fit.band([8, 30], of="data").sd
    assert before < 3 and 20 < during < 40


def test_an_absolute_sigma_is_refused():
    with pytest.raises(cw.InputError, match="rescale=True"):
        cw.fit(X, X, "poly:1", noise="varying", sigma=1)


def test_rows_that_an_undetermined_peak_does_not_reach_keep_their_freedom():
    x, y = 600 * np.arange(7.0), [0.014, 0.89, -0.794, -1.196, -0.003, 0.174, -0.03]
    fit = cw.fit(1.7e9 + x, y, "a*exp(-(x - m)**2/(2*s**2))", noise="auto")
    assert_allclose(fit(1.7e9 + x[2:4]), y[2:4], rtol=0.05)
