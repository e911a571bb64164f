"""The default noise, and the kinds that it chooses among. All data but DNase are simulated."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import curvewise as cw
from curvewise.data.gathering import gather
from curvewise.data.weighting import order_of_x
from curvewise.likelihoods.misfit import discrepancies
from curvewise.likelihoods.screen import runs, sorted_sample

DECAY, TRUTH = "a*exp(-x/tau) + c", {"a": 100.0, "tau": 2.0, "c": 5.0}
KINDS = ["relative", "varying", "ar1", "replicates", "misfit"]


def simulated(kind, rng, n=120):
    x = np.repeat(np.linspace(0, 10, n // 4), 4) if kind == "replicates" else np.linspace(0, 10, n)
    mean, white = 100 * np.exp(-x / 2) + 5, rng.standard_normal(n)
    noise = {
        "normal": white,
        "relative": 0.1 * mean * white,
        "varying": np.geomspace(0.1, 3, n) * white,
        "ar1": lfilter([1], [1, -0.65], white),
        "replicates": white + np.repeat(rng.normal(0, 2, n // 4), 4),
        "misfit": 0.3 * white + 2 * np.sin(x),
    }
    return x, mean + noise[kind]


def test_clean_fits_are_those_of_least_squares(rng):
    same = 0
    for _ in range(300):
        x, y = simulated("normal", rng, 48)
        fit, plain = (cw.fit(x, y, DECAY, start=TRUTH, noise=each) for each in ("auto", "normal"))
        same += np.array_equal([fit.params, fit.stderr], [plain.params, plain.stderr])
    assert same >= 285


@pytest.mark.parametrize("kind", KINDS[:4])
def test_intervals_cover(rng, kind):
    fits = [cw.fit(*simulated(kind, rng, 60), DECAY, start=TRUTH) for _ in range(60)]
    truth = [TRUTH[name] for name in fits[0].names]
    assert np.mean([abs(fit.params - truth) < 2.05 * fit.stderr for fit in fits]) > 0.87
    assert np.mean([fit.noise.name == kind for fit in fits]) > 0.7


@pytest.mark.parametrize("kind", KINDS)
def test_the_choice_is_named_kept_and_reusable(kind, tmp_path):
    rng = np.random.default_rng(5)
    x, y = simulated(kind, rng)
    fit = cw.fit(x, y, DECAY)
    assert fit.noise.name == kind
    assert "chosen by the data" in str(fit)
    order = rng.permutation(len(x))
    for other in cw.fit(x, y, DECAY, noise=fit.noise), cw.fit(x[order], y[order], DECAY):
        assert_allclose((other.params - fit.params) / fit.stderr, 0, atol=0.02)
        assert_allclose(other.stderr, fit.stderr, rtol=0.01)
    moved = cw.fit(1e-9 * x, 1e12 * y, DECAY)
    assert_allclose(moved.band(1e-9 * x).sd, 1e12 * fit.band(x).sd, rtol=1e-3)
    fit.save(tmp_path / "fit.json")
    loaded = cw.load(tmp_path / "fit.json")
    assert_allclose(loaded.band(x, of="data").sd, fit.band(x, of="data").sd)
    assert str(loaded.noise) == str(fit.noise)
    assert_allclose(fit.bootstrap(40).stderr, fit.stderr, rtol=0.5)
    assert fit.update(*simulated(kind, rng)).problem.noise.is_chosen


def test_a_wrong_model_is_not_noise(rng):
    x = np.linspace(-8, 8, 100)
    y = rng.normal(1 / (1 + x**2), 0.005)
    fit, plain = cw.fit(x, y, "gaussian"), cw.fit(x, y, "gaussian", noise="normal")
    assert_array_equal(fit.params, plain.params)
    assert (fit.stderr > 1.5 * plain.stderr).all()
    assert fit.findings[0].code == "poor_fit"


def test_no_row_is_discounted_unasked(rng):
    for row in (0, 30, 59):
        x, y = simulated("normal", rng, 60)
        y[row] += 25
        assert_array_equal(cw.fit(x, y, DECAY).params, cw.fit(x, y, DECAY, noise="normal").params)


@pytest.mark.parametrize("options", [{"prior": cw.Ridge(1.0)}, {"sigma": 1.0, "rescale": True}])
def test_what_is_stated_stands(rng, options):
    assert cw.fit(*simulated("relative", rng), "poly:6", **options).noise.name == "normal"


@pytest.mark.parametrize("kind", ["normal", "relative", "ar1"])
def test_many_rows_in_any_order(rng, kind):
    x, y = simulated(kind, rng, 20_000)
    order = rng.permutation(len(x))
    fits = cw.fit(x, y, DECAY, start=TRUTH), cw.fit(x[order], y[order], DECAY, start=TRUTH)
    assert [fit.noise.name for fit in fits] == [kind, kind]


@pytest.mark.parametrize("kind", ["normal", *KINDS])
def test_a_batch_makes_one_choice(rng, kind):
    xs, ys = zip(*(simulated(kind, rng) for _ in range(8)), strict=True)
    fits = cw.fit_many(xs[0], np.array(ys), DECAY, start=TRUTH)
    assert fits.noise.name == kind
    one = cw.fit(xs[0], ys[3], DECAY, start=TRUTH, noise=fits.noise)
    assert_allclose([fits.stderr[3], fits[3].stderr], [one.stderr] * 2, rtol=1e-3)


def test_compared_models_share_the_choice_of_the_best(rng):
    result = cw.compare(*simulated("relative", rng), ["line", DECAY])
    assert [fit.noise.name for fit in result.fits] == ["relative"] * 2
    assert result.ranking[0] == 1


def test_relative_noise_finds_its_power_and_floor(rng):
    x = np.linspace(0, 20, 4000)
    mean = 1000 * np.exp(-x / 2)
    sd = np.hypot(0.5, 0.2 * mean**0.8)
    fit = cw.fit(x, rng.normal(mean, sd), "a*exp(-x/tau)", noise="relative")
    assert fit.noise.power == pytest.approx(0.8, abs=0.06)
    assert_allclose(fit.noise.deviation(x, mean, None), sd, rtol=0.15)


def test_a_run_of_zero_counts_is_no_proof_of_no_noise(rng):
    x = np.linspace(0, 40, 80)
    fit = cw.fit(x, rng.poisson(50 * np.exp(-x / 2)), DECAY)
    assert abs(fit["tau"].value - 2) < 3 * fit["tau"].stderr
    assert fit.band(40.0, of="data").sd > 0.1


def test_proportional_noise_is_nls_with_iterated_weights(public_data):
    table = np.genfromtxt(public_data / "lab" / "elisa.csv", delimiter=",", skip_header=1)[:16]
    fit = cw.fit(*table[:, 1:].T, "lo + (hi - lo)/(1 + (mid/x)^n)", noise="proportional")
    assert_allclose(fit.params, [-0.033172, 2.900686, 7.239929, 0.808198], rtol=1e-4)
    assert_allclose(fit.stderr, [0.005006, 0.310142, 1.780896, 0.037222], rtol=1e-3)


def test_equal_replicates_give_the_fit_of_their_means(rng):
    x, y = simulated("replicates", rng, 40)
    fit = cw.fit(x, y, "poly:4", noise="replicates")
    means = cw.fit(x[::4], y.reshape(-1, 4).mean(axis=1), "poly:4", noise="normal")
    assert_allclose(fit.params, means.params)
    assert_allclose(np.diff(fit.interval()), np.diff(means.interval()), rtol=0.01)


def test_unequal_replicates_are_generalised_least_squares(rng):
    x, y = (values[np.r_[0:9, 11:50, 53:120]] for values in simulated("replicates", rng))
    fit = cw.fit(x, y, DECAY, noise="replicates")
    share = fit.noise.correlation
    matrix = share * np.equal.outer(x, x) + (1 - share) * np.eye(len(x))
    exact = cw.fit(x, y, DECAY, noise=cw.Covariance(matrix), rescale=True)
    assert_allclose([fit.params, fit.stderr], [exact.params, exact.stderr], rtol=1e-4)
    assert fit.loo == pytest.approx(exact.loo, rel=1e-4)


def test_the_kalman_filter_is_the_dense_gaussian_process(rng):
    x, block = np.linspace(0, 1, 31), rng.standard_normal((3, 31))
    triangles, log_dets = discrepancies(gather(x, x), block)
    distances = np.abs(np.subtract.outer(x, x)) / 0.5
    matrix = np.eye(31) + 6 * (1 + distances) * np.exp(-distances)
    assert_allclose(triangles[3].T @ triangles[3], block @ np.linalg.solve(matrix, block.T))
    assert log_dets[3] == pytest.approx(0.5 * np.linalg.slogdet(matrix)[1])


def test_a_tie_holds_under_the_noise_that_the_data_choose():
    x = np.linspace(0, 10, 60)
    y = (10 * np.exp(-x / 3) + 1) * np.random.default_rng(1).normal(1, 0.1, 60)
    fit = cw.fit(x, y, "a*exp(-x/tau) + c", fixed={"c": "a/10"})
    assert fit.noise.name == "relative"
    assert (fit.params[2], fit.stderr[2]) == pytest.approx((fit.params[0] / 10, fit.stderr[0] / 10))


def test_a_model_that_lacks_something_still_forecasts(rng):
    x, held, names = np.arange(130.0), [], set()
    for y in rng.normal(size=(20, 130)).cumsum(axis=1):
        fit = cw.fit(x[:100], y[:100], "line")
        band = fit.band(x[100:], of="data")
        held.append((band.lower < y[100:]) & (y[100:] < band.upper))
        names.add(fit.noise.name)
        assert band.upper[0] - band.lower[0] < 6  # A step has the standard deviation 1.
    assert "misfit" in names
    assert np.mean(held) > 0.8


def test_the_automatic_curve_forecasts_a_random_walk_with_the_size_of_its_steps(rng):
    band = cw.fit(np.arange(100.0), rng.normal(size=130).cumsum()[:100]).band([100, 125], of="data")
    assert band.sd == pytest.approx([1, 5], rel=0.4)


@pytest.mark.parametrize(("spread", "name"), [(0.0, "normal"), (1.0, "relative")])
def test_rows_beside_a_limit_choose_the_noise(rng, spread, name):
    x = np.linspace(0, 10, 120)
    curve = 10 * np.exp(-x / 3) + 0.2
    y = rng.normal(curve, 0.1 * curve**spread, (3, 120))
    y, sides = np.maximum(y, 0.9), -1.0 * (y < 0.9)
    fit = cw.fit(x, y[0], "decay", censored=sides[0])
    assert fit.params == pytest.approx(
        cw.fit(x, y[0], "decay", censored=sides[0], noise=name).params, rel=1e-2
    )
    assert fit.noise.argument == fit.update(x[:3], y[1, :3]).noise.argument == name
    assert cw.fit(x, y[0], censored=sides[0]).noise.argument == name
    assert cw.fit_many(x, y, "decay", censored=sides).noise.argument == name
    assert cw.compare(x, y[0], ["decay", "line"], censored=sides[0]).best.noise.argument == name


def test_a_slight_correlation_is_found_in_either_order(rng):
    x = np.linspace(0, 1, 20_000)
    for _ in range(4):
        y, order = x + lfilter([1], [1, -0.19], rng.normal(size=len(x))), rng.permutation(len(x))
        fits = cw.fit(x, y, "line"), cw.fit(x[order], y[order], "line")
        assert [fit.noise.name for fit in fits] == ["ar1", "ar1"]


def test_many_independent_rows_at_few_x_are_not_taken_for_replicates(rng):
    x = np.round(rng.uniform(0, 100, 40_000))
    for _ in range(30):
        assert cw.fit(x, x + rng.normal(size=len(x)), "line").noise.is_least_squares


def test_a_batch_refuses_bad_input_before_it_has_chosen_a_noise(rng):
    with pytest.raises(cw.InputError, match="linear"):
        cw.fit_many(np.arange(20), rng.normal(size=(3, 20)), "a*exp(-x/tau)", prior="ard")


@pytest.mark.parametrize("model", ["line", "auto"])
def test_with_no_row_clear_of_the_limit_the_noise_stays_constant(model):
    fit = cw.fit(np.arange(40), np.eye(40)[9], model, censored=-1 * (np.arange(40) % 7 == 3))
    assert fit.noise.argument == "normal"


@pytest.mark.parametrize("spread", ["uniform", "lognormal", "poisson"])
def test_the_sample_of_many_rows_is_that_of_the_sorted_rows(rng, spread):
    x, y = 1.0 * getattr(rng, spread)(size=30_000), rng.normal(size=30_000)
    order = np.lexsort((y, x))
    assert_array_equal(order_of_x(gather(x, y)), order)
    picked = sorted_sample(gather(x, y))
    assert_array_equal(x[picked], x[order][runs(len(x))])
    assert_array_equal(y[picked], y[order][sorted_sample(gather(x[order], y[order]))])


@pytest.mark.parametrize("place", [0.17, 0.36, 0.83])
def test_a_narrow_misfit_widens_the_errors_in_any_order_of_rows(rng, place):
    x = np.linspace(0, 1, 5000)
    y = 2 * x + np.exp(-0.5 * ((x - place) / 0.007) ** 2) + rng.normal(0, 0.2, len(x))
    orders = np.arange(len(x)), rng.permutation(len(x))
    first, second = (cw.fit(x[order], y[order], "line", noise="auto") for order in orders)
    assert first.noise.name == "misfit"
    assert first.stderr == pytest.approx(second.stderr)


@pytest.mark.parametrize("seed", [9, 11, 41, 91])
def test_a_chosen_noise_does_not_excuse_a_curve_far_from_the_readings(seed):
    rng = np.random.default_rng(seed)
    x, y = np.arange(14.0), rng.normal(0, 0.01, 14)
    y[4:7] += rng.normal(0, 1, 3)
    fit = cw.fit(x, y, "a*exp(-(x - m)**2/(2*s**2))", noise="auto")
    assert np.abs(fit(x)).max() < 20 * np.ptp(y)


def test_a_chance_pattern_among_replicates_widens_the_errors_little():
    rng, x, ratios = np.random.default_rng(0), np.repeat(np.linspace(0, 10, 10), 50), []
    # Least squares is right here, and this is the standard error of its slope.
    exact = 1 / np.sqrt(len(x) * x.var())
    for y in rng.normal(x, 1, (1000, len(x))):
        ratios.append(cw.fit(x, y, "a + slope*x")["slope"].stderr / exact)
    assert np.mean(np.greater(ratios, 1.2)) < 0.025
    assert max(ratios) < 7


def test_a_plain_misfit_of_replicates_still_widens_the_errors_enough(rng):
    x = np.repeat(np.linspace(0, 10, 12), 5)
    waves = 0.5 * np.sin(0.7 * x + rng.uniform(0, 7, (60, 1)))
    slopes = [cw.fit(x, y, "a + slope*x")["slope"] for y in rng.normal(x + waves, 0.15)]
    assert np.mean([slope.lower < 1 < slope.upper for slope in slopes]) > 0.9
