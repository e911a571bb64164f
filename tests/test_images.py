"""Simulated images."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import curvewise as cw

GRIDS = np.meshgrid(100 + np.arange(20.0), np.arange(16.0))
TRUTH = np.array([60, 108.3, 7.6, 3, 2, -0.5, 4])
_SPOT = multivariate_normal([108.3, 7.6], [[9, -3], [-3, 4]])
MEAN = 60 * _SPOT.pdf(np.dstack(GRIDS)) / _SPOT.pdf(_SPOT.mean) + 4


def test_a_tilted_spot_with_dead_pixels_needs_no_start(tmp_path):
    image = np.ma.masked_where(GRIDS[0] + GRIDS[1] == 115, MEAN)
    fit = cw.fit(GRIDS, image, "gaussian2d", sigma=np.sqrt(MEAN))
    assert_allclose(fit.params, TRUTH)
    assert (np.isnan(fit.residuals) == image.mask).all()
    fit.save(tmp_path / "fit.json")
    assert_allclose(cw.load(tmp_path / "fit.json")(GRIDS), MEAN)
    assert str(cw.load(tmp_path / "fit.json")) == str(fit)
    figure = fit.plot()
    assert [ax.get_title("left") for ax in figure.axes[:3]] == ["data", "fit", "residual / σ"]
    assert_allclose(figure.axes[1].collections[0].get_array(), MEAN)
    plt.close(figure)


def test_the_errors_of_a_stack_of_counts_cover_the_truth():
    stack = np.random.default_rng(0).poisson(MEAN, (2, 60, 16, 20))
    fits = cw.fit_many(GRIDS, stack, "gaussian2d", noise="poisson")
    assert 0.92 < (abs(fits.params - TRUTH) < 1.96 * fits.stderr).mean() < 0.98
    one = cw.fit(GRIDS, stack[1, 5], "gaussian2d", noise="poisson")
    assert_allclose(fits[1, 5].residuals, one.residuals, atol=1e-4)


def test_a_wrong_shape_does_not_pass_for_uneven_noise():
    counts, untilted = np.random.default_rng(0).poisson(20 * MEAN), {"rho": 0}
    fit = cw.fit(GRIDS, counts, "gaussian2d", fixed=untilted, noise="auto")
    plain = cw.fit(GRIDS, counts, "gaussian2d", fixed=untilted, noise="normal")
    assert_allclose(fit.params, plain.params)
    assert "patches" in str(fit.findings)
    assert "patches" not in str(cw.fit(GRIDS, counts, "gaussian2d", noise="auto").findings)


@pytest.mark.parametrize("x", [(GRIDS[0][0], GRIDS[1][:, 0]), (GRIDS[0].T, GRIDS[1].T)])
def test_grids_of_another_shape_are_refused(x):
    with pytest.raises(cw.InputError, match="meshgrid"):
        cw.fit(x, MEAN, "gaussian2d")
