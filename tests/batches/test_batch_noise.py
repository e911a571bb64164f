"""Batches under other noises than the normal, priors and ties, on simulated curves."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import curvewise as cw
from curvewise.batches.batch import Batch

DECAY, TRUTH = "a*exp(-x/tau) + c", np.array([5, 3, 1])
X = np.linspace(0, 10, 40)


def simulated(kind, rng, count=400, correlation=0.6):
    x = X[::4].repeat(4) if kind == "replicates" else X
    mean, errors = 5 * np.exp(-x / 3) + 1, 0.05 * rng.standard_normal((count, len(x)))
    if "ar1" in kind:
        errors[:, 0] /= np.sqrt(1 - correlation**2)
        errors = lfilter([1], [1, -correlation], errors)
    if kind == "replicates":
        errors += rng.normal(0, 0.1, (count, 10)).repeat(4, axis=1)
    if kind == "varying":
        errors *= 0.3 + 3 * np.exp(-np.square(x - 5) / 3)
    is_relative = "relative" in kind or kind == "proportional"
    return x, mean + errors * (mean if is_relative else 1)


@pytest.fixture
def alone(monkeypatch):
    """The curves that a batch fits one by one."""
    jobs, solve_one = [], Batch._solve_one
    monkeypatch.setattr(Batch, "_solve_one", lambda *a: (jobs.append(a[1]), solve_one(*a)))
    return jobs


def assert_like(fits, job, one):
    assert (abs(fits.params[job] - one.params) <= 0.01 * one.stderr).all()
    assert_allclose([*fits.stderr[job], fits.rss[job]], [*one.stderr, one.rss], rtol=0.01)


@pytest.mark.parametrize("kind", ["relative", "varying", "ar1", "replicates", ["relative", "ar1"]])
def test_a_pooled_shape_covers_and_serves_single_fits(rng, alone, kind):
    x, Y = simulated(kind, rng)
    fits = cw.fit_many(x, Y, DECAY, noise=kind)
    assert len(alone) < 5
    assert 0.92 < (abs(fits.params - TRUTH) < 2.03 * fits.stderr).mean() < 0.98
    one = cw.fit(x, Y[3], DECAY, noise=fits.noise)
    assert_like(fits, 3, one)
    assert_allclose(fits[3].band(4.0, of="data").sd, one.band(4.0, of="data").sd, rtol=0.01)
    assert_allclose(fits[:5].interval()[3], fits[3].interval(), atol=0.04 * one.stderr.min())


def test_the_default_finds_the_power_in_any_units_and_order(rng, alone):
    x, Y = simulated("relative", rng, 100)
    Y *= rng.uniform(1, 30, (100, 1))
    Y[::3, 7] = np.nan
    fits, order = cw.fit_many(x, Y, DECAY, noise="auto"), rng.permutation(len(x))
    assert fits.noise.power == pytest.approx(1, abs=0.15) and len(alone) < 3
    other = cw.fit_many(x[order], 1e-9 * Y[:, order], DECAY, noise="auto")
    assert_allclose(other.stderr, fits.stderr * [1e-9, 1, 1e-9], rtol=5e-3)


def test_a_curve_that_contradicts_the_shape_learns_its_own(rng):
    x = np.linspace(0, 10, 200)
    Y = x + rng.standard_normal((60, 200))
    Y[7] = x + lfilter([1], [1, -0.8], Y[7] - x)
    for curves in Y, da.from_array(Y, (25, 200)):
        fits = cw.fit_many(x, curves, "line", noise="ar1")
        assert fits[6].noise.correlation < 0.1 < 0.6 < fits[7].noise.correlation
        assert_like(fits, 7, cw.fit(x, Y[7], "line", noise="ar1"))


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (DECAY, {"noise": "proportional"}),
        (DECAY, {"noise": "proportional", "fixed": {"c": 1}}),
        ("poly:4", {"noise": "proportional"}),
        ("splines:6", {"noise": cw.Covariance(0.5 ** abs(X - X[:, None])), "within": (1, 9)}),
        (DECAY, {"noise": "normal", "prior": {"tau": cw.Normal(3, 0.01)}}),
        (DECAY, {"noise": "normal", "prior": cw.Normal(TRUTH, 0.01 * np.eye(3))}),
        (DECAY, {"sigma": 0.1, "prior": cw.Ridge(2.0)}),
        (DECAY, {"noise": "normal", "fixed": {"c": "a/5"}}),
    ],
)
def test_known_noises_priors_and_ties_go_together(rng, alone, model, options):
    x, Y = simulated("proportional", rng, 6)
    fits = cw.fit_many(x, Y, model, **options)
    assert not alone
    assert_like(fits, 2, cw.fit(x, Y[2], model, **options))


def assert_together_like_single_fits(alone, x, Y, model, but=(), **options):
    fits = cw.fit_many(x, Y, model, **options)
    assert alone == list(but)
    for job, y in enumerate(Y):
        own = {
            name: value[job] if np.ndim(value) == 2 else value for name, value in options.items()
        }
        assert_like(fits, job, cw.fit(x[job] if x.ndim == 2 else x, y, model, **own))
    assert_like(fits, 1, fits[1])


@pytest.mark.parametrize(
    ("x", "model", "options"),
    [
        (X, DECAY, {}),
        (X, DECAY, {"sigma": 0.05, "fixed": {"c": "a/5"}}),
        (X[::-4].repeat(4), DECAY, {"start": {"a": 4, "tau": 2, "c": 0}}),
        (np.linspace(0, 10, 500), DECAY, {}),
        (X * np.linspace(0.9, 1.1, 8)[:, None], "poly:4", {}),
    ],
)
def test_curves_with_outliers_go_together(rng, alone, x, model, options):
    shape = 8, x.shape[-1]
    Y = rng.normal(5 * np.exp(-x / 3) + 1, 0.05, shape) + 3 * (rng.random(shape) < 0.15)
    Y[::3, 5] = Y[0, 9] = np.nan
    Y[7] = Y[7].round()
    assert_together_like_single_fits(alone, x, Y, model, [7], noise="robust", **options)


@pytest.mark.parametrize("model", [DECAY, "line", "poly:3"])
@pytest.mark.parametrize("options", [{}, {"sigma": 0.05}, {"sigma": 0.1, "rescale": True}])
def test_curves_with_errors_in_x_go_together(rng, alone, model, options):
    Y, sigma_x = simulated("normal", rng, 5)[1], rng.uniform(0.02, 0.1, (5, len(X)))
    Y[2, 7], sigma_x[3, 4] = np.nan, 0
    x = rng.normal(X, sigma_x)
    assert_together_like_single_fits(alone, x, Y, model, sigma_x=sigma_x, **options)


@pytest.mark.parametrize("model", ["poly:6", "splines:12", "a*exp(-x) + b*x + c + sin(x)"])
@pytest.mark.parametrize("prior", ["auto", cw.Ridge(), cw.Ridge("loo")])
@pytest.mark.parametrize("options", [{"within": (1, 9)}, {"sigma": 0.1 + X / 50}])
def test_each_curve_chooses_its_own_strength(rng, alone, model, prior, options):
    Y = rng.normal(np.exp(-X / 3) * np.geomspace(0.01, 30, 6)[:, None], 0.1)
    Y[4, 20] = np.nan
    assert_together_like_single_fits(alone, X, Y, model, [4], prior=prior, **options)


@pytest.mark.parametrize("model", ["poly:3", "splines:5"])
@pytest.mark.parametrize("noise", ["poisson", "robust", "normal"])
def test_a_basis_goes_together_under_any_noise(rng, alone, model, noise):
    Y = rng.poisson(3000 + 200 * np.sin(X / 2), (4, len(X)))
    limits = {"censored": 1 * (Y > 3220)} if noise == "normal" else {}
    Y = np.minimum(Y, 3220) if limits else Y
    assert_together_like_single_fits(alone, X + 2000, Y, model, noise=noise, **limits)


def test_robust_lines_keep_their_own_fixed_values(rng):
    Y, slopes = rng.normal(X, 0.1, (3, len(X))), np.array([0.9, 1.0, 1.1])
    fits = cw.fit_many(X, Y, "line", noise="robust", fixed={"b": slopes})
    assert_like(fits, 0, cw.fit(X, Y[0], "line", noise="robust", fixed={"b": 0.9}))
    assert cw.fit_many(X, np.ones((1, len(X))), DECAY, noise="robust").ok.all()


def test_a_curve_of_a_pooled_batch_is_saved(rng, tmp_path):
    fit = cw.fit_many(*simulated("relative", rng, 60), DECAY, noise="relative")[1]
    fit.save(tmp_path / "fit.json")
    loaded = cw.load(tmp_path / "fit.json")
    assert_allclose(loaded.band(X, of="data").sd, fit.band(X, of="data").sd)


def test_responses_share_their_levels(rng, alone):
    x, first = simulated("normal", rng, 60)
    Y = {"u": first, "v": 1e3 * (simulated("normal", rng, 60)[1] + rng.normal(0, 0.2, first.shape))}
    model = {"u": DECAY, "v": f"1000*({DECAY})"}
    fits = cw.fit_many(x, Y, model, noise="auto")
    assert fits.noise.levels[1] / fits.noise.levels[0] == pytest.approx(4123, rel=0.1)
    assert len(alone) < 3
    assert_like(fits, 2, cw.fit(x, {k: y[2] for k, y in Y.items()}, model, noise=fits.noise))


def test_spectra_follow_the_peaks_of_one_unless_theirs_lie_elsewhere(rng, alone):
    x, centers = np.linspace(0, 10, 120), rng.normal([3, 5], 0.1, (12, 2))
    centers[4] = 3, 8.5
    Y = np.exp(-np.square(x - centers[..., None]) / 0.3).sum(axis=1)
    Y += rng.normal(0, 0.03, Y.shape)
    fits = cw.fit_many(x, Y, model := cw.Peaks("gaussian", 2))
    assert len(alone) < 4
    for job in 3, 4:
        assert_like(fits, job, cw.fit(x, Y[job], model))


def test_curves_of_two_kinds_share_no_shape(rng):
    x = np.linspace(0, 10, 100)
    Y = rng.standard_normal((50, 100))
    Y[::2] = lfilter([1], [1, -0.7], Y[::2])
    assert_like(cw.fit_many(x, Y, "line", noise="ar1"), 3, cw.fit(x, Y[3], "line", noise="ar1"))


def test_many_curves_show_a_growth_that_one_would_not(rng):
    counts = rng.poisson(100 * np.exp(-X / 3) + 40, (200, len(X)))
    assert cw.fit_many(X, counts, DECAY, noise="auto").noise.name == "relative"


@pytest.mark.parametrize("options", [{}, {"sigma": 0.08}])
def test_steps_that_are_sharp_within_sigma_x_reach_the_optimum_of_their_own_fit(rng, options):
    model, x = "a/(1 + exp(-(x - m)/s)) + c", rng.normal(X, 0.3, (40, len(X)))
    Y = rng.normal(4 / (1 + np.exp(-(X - 5) / 0.2)), 0.08, x.shape)
    fits = cw.fit_many(x, Y, model, sigma_x=0.3, **options)
    for job in np.flatnonzero(fits.ok):
        assert_like(fits, job, one := cw.fit(x[job], Y[job], model, sigma_x=0.3, **options))
        assert_allclose(fits[job].cov.diagonal(), one.cov.diagonal(), rtol=0.02)


def test_a_constant_curve_with_errors_in_x_warns_of_nothing(rng):
    Y = simulated("normal", rng, 3)[1]
    Y[0] = 2
    assert cw.fit_many(X, Y, DECAY, sigma_x=rng.uniform(0.02, 0.1, Y.shape)).ok[1:].all()


@pytest.mark.parametrize("options", [{}, {"bounds": {"c": (3.1, None)}}, {"sigma": 0.05}])
def test_a_curve_without_limits_among_others_is_least_squares(rng, alone, options):
    Y = simulated("normal", rng, 3)[1] + [[0], [2], [0]]
    limits = {"censored": -1 * (Y < 1.25), "noise": "normal"}
    fits = cw.fit_many(X, np.maximum(Y, 1.25), DECAY, **limits, **options)
    assert 1 not in alone
    assert_like(fits, 1, cw.fit(X, Y[1], DECAY, **options))


def test_a_curve_of_a_batch_with_a_misfit_is_indexed(rng):
    Y = simulated("normal", rng, 12)[1] + 0.3 * np.sin(X)
    for curves in Y, da.from_array(Y, (5, len(X))):
        fits = cw.fit_many(X, curves, DECAY, noise="auto")
        assert fits.noise.name == fits[11].noise.name == "misfit"
        assert_allclose(np.sqrt(fits[11].cov.diagonal()), fits.stderr[11], rtol=0.01)


@pytest.mark.parametrize("noise", ["auto", "relative"])
def test_a_pooled_shape_is_the_same_in_any_order_of_the_curves(rng, noise):
    x, Y = simulated("relative", rng, 700)
    Y, order = (100 * Y).round(), rng.permutation(len(Y))
    Y[::9, 3] = np.nan
    fits = cw.fit_many(x, Y, DECAY, noise=noise)
    assert fits.noise.power == pytest.approx(1, abs=0.1)
    shuffled = Y[order].astype(np.float32).reshape(20, 35, -1)
    for curves, unit in (shuffled, 1), (da.from_array(Y[order, ::-1], (300, 20)) * 1e-3, 1e-3):
        other = cw.fit_many(x if unit == 1 else x[::-1], curves, DECAY, noise=noise)
        params = other.params.reshape(-1, 3) / [unit, 1, unit]
        assert (abs(params - fits.params[order]) < 1e-3 * fits.stderr[order]).all()


def test_the_kind_of_noise_is_the_same_in_any_order_of_the_curves(rng):
    Y = np.r_[simulated("normal", rng, 110)[1], simulated("ar1", rng, 40, 0.9)[1]]
    kinds = {cw.fit_many(X, rng.permutation(Y), DECAY, noise="auto").noise.name for _ in range(8)}
    assert len(kinds) == 1


def test_the_default_noise_takes_a_batch_of_no_curves():
    assert cw.fit_many(X, np.empty((0, len(X))), DECAY, noise="auto").shape == (0,)


@pytest.mark.parametrize(("fill", "count"), [(np.nan, 5000), (0.0, 300), (0.1, 300)])
def test_masked_pixels_have_no_say_in_the_noise(rng, fill, count):
    x, Y = simulated("relative", rng, 60)
    expected = cw.fit_many(x, Y, DECAY, noise="auto")
    fits = cw.fit_many(x, np.r_[Y, np.full((count, len(x)), fill)], DECAY, noise="auto")
    assert fits.noise.power == pytest.approx(1, abs=0.2)
    assert_allclose(fits.stderr[:60], expected.stderr, rtol=1e-4)


@pytest.mark.parametrize(("blank", "missing"), [(1, 0), (8, 0), (0, 300)])
def test_blank_curves_do_not_stop_the_count_of_peaks(rng, blank, missing):
    peaks = 5 * np.exp(-((X - 3) ** 2)) + 3 * np.exp(-((X - 7) ** 2))
    Y = rng.normal(np.r_[[1] * 12, [0] * blank, [np.nan] * missing][:, None] * peaks, 0.05)
    fits = cw.fit_many(X, Y, cw.Peaks())
    assert_allclose(fits.params[:12, ::3], [[3, 7]] * 12, atol=0.05)


def test_a_curve_that_is_all_limits_fails_alone(rng):
    x = np.linspace(0, 5, 30)
    y = rng.normal(3 * np.exp(-x / 2), 0.05, (6, 30))
    y[2] = 0
    below = -(y < 0.4).astype(int)
    y, others = np.maximum(y, 0.4), np.arange(6) != 2
    fits = cw.fit_many(x, y, "a*exp(-x/tau)", censored=below)
    expected = cw.fit_many(x, y[others], "a*exp(-x/tau)", censored=below[others])
    np.testing.assert_array_equal(fits.ok, others)
    np.testing.assert_allclose(fits.params[others], expected.params, rtol=1e-6)
