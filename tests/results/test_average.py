import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import curvewise as cw
from curvewise.results.average import Average

X = np.linspace(0, 1, 30)
NOISE = 0.1 * np.random.default_rng(3).normal(size=30)
Y = X + 0.4 * X**2 + NOISE
GRID = np.array([-0.5, 0.3, 1.5])


@pytest.fixture(scope="module")
def pair():
    return cw.fit(X, Y, "poly:1", sigma=0.1), cw.fit(X, Y, "poly:2", sigma=0.1)


def test_the_band_has_the_moments_of_the_mixture(pair):
    average = Average(pair, [1, 3])
    line, parabola = (fit.band(GRID) for fit in pair)
    variance = line.sd**2 / 4 + 3 * parabola.sd**2 / 4 + 3 * (line.mean - parabola.mean) ** 2 / 16
    band = average.band(GRID)
    assert average.best is pair[1]
    assert_allclose([band.mean, average(GRID)], [(line.mean + 3 * parabola.mean) / 4] * 2)
    assert_allclose([band.sd**2, average.variance_at(GRID)], [variance] * 2)
    assert_allclose(band.upper - band.mean, 1.959964 * band.sd)
    assert_allclose(average.band(GRID, of="data").sd ** 2, variance + 0.01)
    assert isinstance(average.band(0.3).lower, float)


def test_draws_come_from_the_mixture(pair):
    average = Average([Average(pair, [1, 1]), pair[0]], [1, 1])
    draws, band = average.sample(4000, x=GRID), average.band(GRID)
    assert (abs(draws.mean(axis=0) - band.mean) < 0.07 * band.sd).all()
    assert_allclose(draws.std(axis=0), band.sd, rtol=0.06)
    assert average.sample(2).shape == (2, 30)
    assert average.rss == pytest.approx(np.sum((average.residuals / 0.1) ** 2))


def test_leverages_say_how_the_curve_follows_each_row(pair):
    moved = [cw.fit(X, Y + (X == 0), f"poly:{degree}") for degree in (1, 2)]
    average = Average(pair, [1, 3])
    assert average.leverages[0] == pytest.approx(Average(moved, [1, 3])(0) - average(0))
    assert average.dof == pytest.approx(30 - 2.75)


def test_an_average_of_one_is_that_fit(pair):
    average, fit = Average(pair, [0, 2]), pair[1]
    assert average.members == (fit,)
    assert_allclose(average.band(GRID, 0.8).lower, fit.band(GRID, 0.8).lower)
    for name in ("rss", "loo", "noise_sd", "log_evidence"):
        assert getattr(average, name) == pytest.approx(getattr(fit, name))


def test_updating_moves_the_weights_with_the_evidence():
    def weighed(count):
        fits = [cw.fit(X[:count], Y[:count], f"poly:{degree}") for degree in (1, 2)]
        return Average(fits, np.exp([fit.log_evidence for fit in fits]))

    assert_allclose(weighed(20).update(X[20:], Y[20:]).weights, weighed(30).weights)


def test_updating_the_automatic_curve_chooses_afresh():
    y = np.maximum(X, 3 * X - 1) + NOISE / 3
    updated = cw.fit(X[:15], y[:15]).update(X[15:], y[15:])
    assert_array_equal(updated(GRID), cw.fit(X, y)(GRID))


def test_parameters_point_to_the_members(pair):
    average = Average(pair, [1, 1])
    for ask in (lambda: average.params, lambda: average["c0"], lambda: average.interval()):
        with pytest.raises(cw.InputError, match=r"best.*members.*weights"):
            ask()
    assert not hasattr(average, "stderr")
    assert isinstance(average, cw.Curve) and not isinstance(average, cw.Fit)


@pytest.mark.parametrize("weights", [[1], [0, 0], [2, -1], [1, np.nan], [1, np.inf]])
def test_bad_weights_are_refused(pair, weights):
    with pytest.raises(cw.InputError, match="weight"):
        Average(pair, weights)


def test_the_summary_says_what_was_chosen():
    line = cw.fit(X, 2 * X + NOISE)
    assert "a straight line" in str(line) and "c1" in str(line)
    assert_allclose(line.best.params, np.polyfit(X, 2 * X + NOISE, 1)[::-1])
    assert "a smooth curve with about" in str(cw.fit(X, np.sin(12 * X) + NOISE))
    assert "sharp changes" in str(cw.fit(X, (X > 0.5) + NOISE / 5))
    assert len(line.table().rows) == len(line.members)


def test_an_average_keeps_the_degrees_of_freedom_of_uneven_clusters(rng):
    cluster = np.repeat(range(5), [20, 3, 3, 2, 2])
    x = cluster + rng.random(30)
    compared = cw.compare(x, x + rng.normal(size=30), ["line"], cluster=cluster)
    assert compared.average.band([0, 5]).upper == pytest.approx(compared.best.band([0, 5]).upper)
