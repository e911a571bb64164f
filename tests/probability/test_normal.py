import math
import pickle
import subprocess
import sys

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import curvewise as cw

LINE = np.column_stack([np.ones(5), np.arange(5)])
Y = [1, 3, 4, 8, 9]
TILTED = [[0.6, 0.2], [0.2, 0.4]]


def random_cov(rng, size):
    root = rng.normal(size=(size, size + 2))
    return root @ root.T


def test_blocks():
    joint = cw.Normal(0, [[2, 1], [1, 2]])
    given = joint.conditional(1, 1)
    assert_allclose([given.mean[0], given.cov[0, 0]], [0.5, 1.5])
    assert_allclose(joint.marginal(0).cov, [[2]])


def test_linear_gaussian():
    prior = cw.Normal(0, 1)
    y = prior.predictive(2, cov=1, offset=1)
    x = prior.update(2, 3, cov=1, offset=1)
    assert_allclose([y.mean[0], y.cov[0, 0], x.mean[0], x.cov[0, 0]], [1, 5, 0.8, 0.2])


def test_bayesian_line_at_once_and_row_by_row():
    posterior = cw.Normal(0, 0.5).update(LINE, Y, 0.25)
    assert_allclose(posterior.mean, [0.774908, 2.073801], atol=5e-7)
    ahead = posterior.predictive([1, 5], 0.25)
    assert_allclose([ahead.mean[0], ahead.cov[0, 0]], [11.143911, 0.500923], atol=5e-7)
    running = cw.Normal(0, 0.5)
    for row, y in zip(LINE, Y, strict=True):
        running = running.update(row, y, 0.25)
    assert_allclose(running.mean, posterior.mean)
    assert_allclose(running.cov, posterior.cov)
    general = cw.Normal([1, 1], [[1, 0.5], [0.5, 2]]).update(LINE, Y, 0.25)
    assert_allclose(general.mean, [0.895356, 2.062904], atol=5e-7)
    evidence = cw.Normal(0, 0.5).predictive(LINE, 0.25).logpdf(Y)
    assert evidence == pytest.approx(-12.704924, abs=5e-7)


def test_update_with_correlated_noise(rng):
    cov, noise = random_cov(rng, 3), random_cov(rng, 4)
    matrix, mean, y = rng.normal(size=(4, 3)), rng.normal(size=3), rng.normal(size=4)
    gain = cov @ matrix.T @ np.linalg.inv(matrix @ cov @ matrix.T + noise)
    posterior = cw.Normal(mean, cov).update(matrix, y, noise)
    assert_allclose(posterior.mean, mean + gain @ (y - matrix @ mean))
    assert_allclose(posterior.cov, cov - gain @ matrix @ cov)


@pytest.mark.parametrize("variances", [[1e30, 1e30, 1e30], [1e-30, 1, 1e30], [1e30, 1e-20, 1]])
def test_update_of_vague_and_sharp_priors_keeps_its_digits(rng, variances):
    matrix, y = rng.normal(size=(4, 3)), rng.normal(size=4)
    with mpmath.workdps(120):
        exact = mpmath.matrix(matrix.tolist())
        cov = (mpmath.diag(variances) ** -1 + exact.T * exact) ** -1
        mean = np.array(list(cov * exact.T * mpmath.matrix(y.tolist())), float)
        sd = np.array([mpmath.sqrt(cov[i, i]) for i in range(3)], float)
    posterior = cw.Normal(0, variances).update(matrix, y, 1)
    assert_allclose(posterior.sd, sd, rtol=1e-12)
    assert_allclose(posterior.mean / sd, mean / sd, atol=1e-12)


def test_ellipse():
    normal = cw.Normal([1, 2], TILTED)
    assert normal.corr[0, 1] == pytest.approx(0.408248, abs=5e-7)
    assert_allclose(normal.ellipse(1 - math.exp(-0.5)).semi_axes, [0.850651, 0.525731], atol=5e-7)
    ellipse = normal.ellipse(0.95)
    offsets = ellipse.points() - [1, 2]
    assert_allclose(np.sum(offsets @ np.linalg.inv(TILTED) * offsets, 1), 5.991465, atol=5e-7)
    assert ellipse.angle == pytest.approx(math.degrees(math.atan(2)) / 2)


@pytest.mark.parametrize("units", [[1e-15, 1, 1e15], [1e15, 1e-15, 1e-15]])
def test_units_change_nothing(rng, units):
    units, cov = np.array(units), random_cov(rng, 3)
    plain, scaled = cw.Normal(1, cov), cw.Normal(units, cov * np.outer(units, units))
    assert_allclose(scaled.root @ scaled.root.T, scaled.cov, rtol=1e-12)
    assert_allclose(scaled.sample(5) / units, plain.sample(5))
    assert_allclose(scaled.logpdf(2 * units) + np.log(units).sum(), plain.logpdf([2, 2, 2]))
    given, expected = scaled.conditional([0, 2], 2 * units[::2]), plain.conditional([0, 2], 2)
    assert_allclose([given.mean, given.sd], units[1] * np.array([expected.mean, expected.sd]))
    areas = [normal.marginal([0, 1]).ellipse().semi_axes.prod() for normal in (scaled, plain)]
    assert_allclose(areas[0], areas[1] * units[0] * units[1])


def test_density_and_draws_agree_with_scipy(rng):
    mean, cov, points = rng.normal(size=4), random_cov(rng, 4), rng.normal(size=(2, 3, 4))
    normal = cw.Normal(mean, cov)
    assert_allclose(normal.logpdf(points), stats.multivariate_normal(mean, cov).logpdf(points))
    assert_allclose(cw.Normal(1, 4).logpdf([0, 1, 5]), stats.norm(1, 2).logpdf([0, 1, 5]))
    draws = normal.sample(100_000)
    assert_allclose(np.cov(draws.T), cov, atol=0.02 * cov.max())
    assert_allclose(draws.mean(axis=0), mean, atol=0.04)


def test_singular_covariance():
    tied = cw.Normal([0, 0, 7, 0], [[1, 3, 0, 1], [3, 9, 0, 3], [0, 0, 0, 0], [1, 3, 0, 2]])
    draws = tied.sample(20)
    assert_allclose(draws[:, 1], 3 * draws[:, 0], atol=1e-13)
    assert (draws[:, 2] == 7).all()
    given = tied.conditional([0, 1, 2], [1, 3, 7])
    assert_allclose([given.mean[0], given.sd[0]], [1, 1])
    with pytest.raises(cw.InputError, match="cannot occur"):
        tied.conditional([0, 1], [1, 1])
    with pytest.raises(cw.InputError, match="singular"):
        tied.logpdf([0, 0, 7, 0])
    known = cw.Normal(0, [[1, 1], [1, 1]]).conditional(0, 2).update(1, 5, 1)
    assert_allclose([known.mean[0], known.sd[0]], [2, 0], atol=1e-15)


def test_a_root_keeps_what_its_covariance_would_lose():
    normal = cw.Normal.from_root(0, [[1, 0], [1, 1e-12]])
    assert normal.conditional(0, 0).sd[0] == pytest.approx(1e-12, abs=0)


def test_broadcasting():
    assert_allclose(cw.Normal(1, 0.5).broadcast(3).cov, 0.5 * np.eye(3))
    assert_allclose(cw.Normal(1, [4, 9]).sd, [2, 3])
    with pytest.raises(cw.InputError, match="1 dimensions, but 3"):
        cw.Normal([1], 0.5).broadcast(3)


def test_immutable_also_after_pickling():
    mean = np.zeros(2)
    original = cw.Normal(mean, TILTED)
    mean[0] = 5
    for normal in (original, pickle.loads(pickle.dumps(original))):
        assert_allclose(normal.mean, 0)
        for name in ("mean", "cov", "root"):
            with pytest.raises(AttributeError):
                setattr(normal, name, 1)
            with pytest.raises(ValueError, match="read-only"):
                getattr(normal, name)[0] = 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cw.Normal(0, -1), "negative"),
        (lambda: cw.Normal([0, np.nan], 1), r"mean\[1\] is nan"),
        (lambda: cw.Normal(0, np.inf), "cov is inf"),
        (lambda: cw.Normal("a", 1), "real numbers"),
        (lambda: cw.Normal([0, 0], [1, 1, 1]), "same size"),
        (lambda: cw.Normal(0, [[1, 0.5], [0, 1]]), "not symmetric"),
        (lambda: cw.Normal(0, [[1e-40, 2e-20], [2e-20, 1]]), "negative variance"),
        (lambda: cw.Normal(0, 1.9 * np.eye(3) - 0.9), "negative variance"),
        (lambda: cw.Normal(0, TILTED).marginal([2]), "from 0 to 1"),
        (lambda: cw.Normal(0, TILTED).conditional([0, 1], [1, 1]), "every element"),
        (lambda: cw.Normal(0, TILTED).update([1, 1], 1, 0), "without noise"),
        (lambda: cw.Normal(0, TILTED).ellipse(95), "between 0 and 1"),
        (lambda: cw.Normal(0, TILTED).sample(-1), "whole number"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(cw.InputError, match=message):
        call()


def test_importing_loads_only_numpy():
    code = "import sys, curvewise.probability; print({'scipy', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
