import math

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from curvewise import probability as p


def assert_digits(values, expected):
    assert_allclose(values, expected, rtol=0, atol=5e-7)


def test_volumes_and_areas():
    assert max(range(30), key=p.ball_volume) == 5
    assert_digits([p.ball_volume(5), p.cube_share(10)], [5.263789, 0.002490])
    assert_allclose([p.ball_volume(3, 2), p.sphere_area(3, 2)], [32 / 3 * np.pi, 16 * np.pi])
    assert_allclose([p.cylinder_volume(3), p.cylinder_area(3)], [np.pi, 4 * np.pi])
    assert p.cylinder_area(3, radius=2, height=5) == pytest.approx(28 * np.pi)


def test_thousands_of_dimensions():
    exact = mpmath.pi**2500 / mpmath.factorial(2500)
    assert p.ball_volume(5000, log=True) == pytest.approx(float(mpmath.log(exact)), rel=1e-14)
    assert p.ball_volume(5000, 17) == pytest.approx(float(exact * 17**5000), rel=1e-10, abs=0)
    assert (p.ball_volume(5000), p.ball_volume(5000, 100)) == (0, math.inf)


def test_shell_and_equator():
    far = 2 / math.sqrt(99)
    assert_digits(1 - p.shell_share(100, 0.01), 0.366032)
    assert_digits([1 - p.equator_share(100, far), p.equator_bound(100, far)], [0.041757, 0.135335])


def test_random_points_are_nearly_orthogonal():
    limits = p.near_orthogonality(100, 1000)
    assert_digits(limits, [0.990790, 0.166309])
    points = p.sample_ball(100, 1000)
    assert np.linalg.norm(points, axis=1).min() > limits.least_norm
    assert abs(np.triu(points @ points.T, 1)).max() < limits.greatest_dot


@pytest.mark.parametrize("d", [1, 3, 2000])
def test_samples_are_uniform(d):
    assert_allclose(np.linalg.norm(p.sample_sphere(9, d, radius=2), axis=1), 2)
    points = p.sample_ball(1000, d)
    assert stats.kstest(np.linalg.norm(points, axis=1) ** d, "uniform").pvalue > 0.01
    assert stats.kstest(points[:, 0] ** 2, stats.beta(0.5, (d + 1) / 2).cdf).pvalue > 0.01


def test_box_muller_and_the_gaussian_annulus():
    assert_digits(p.box_muller(1 / 2, 1 / 8), [0.832555, 0.832555])
    radius = stats.chi(100)
    mode = p.laplace(radius.logpdf, 5).mean[0]
    assert_digits([mode, radius.mean(), radius.std()], [9.949874, 9.975032, 0.706218])
    density = p.sphere_area(100, 9) * math.exp(-81 / 2) / (2 * math.pi) ** 50
    assert radius.pdf(9) == pytest.approx(density)
