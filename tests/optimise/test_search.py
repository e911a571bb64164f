import numpy as np
import pytest

import curvewise as cw
from benchmarks.formula_suite import FAMILIES, shortfall, simulate
from curvewise.models.formula.model import Formula
from curvewise.optimise.multistart import population

X = np.linspace(0, 10, 120)
NOISE = np.random.default_rng(0).normal(0, 0.01, 120)


def test_a_slice_of_the_generated_suite():
    trials = [(name, seed) for name in FAMILIES for seed in (1000, 1001)]
    missed = [trial for trial in trials if shortfall(simulate(*trial)) > 1e-3]
    assert len(missed) <= 0.02 * len(trials), missed


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("a*exp(-(x - m)**2/(2*s**2))", [-2, 4, 0.7]),
        ("a/s*exp(-((x - m)/s)**2)", [2, 0.7, 4]),
        ("a*sin(w*x + p) + c", [2, 3, -2.5, -1]),
        ("a*cos(2*pi*(x - t)/T)", [2, 0.4, 1.5]),
        ("a*sin(w*x + k*x**2 + p)", [1, 2, 0.1, 3]),
        ("a*sin(w*x + p) + b*sin(v*x + q)", [1, 2, 1, 3, 5, -1]),
        ("b + (t - b)/(1 + exp((m - x)/s))", [3, 1, 5, 0.8]),
        ("a*exp(-j*x) + b*exp(-k*x)", [1, 0.3, 2, 2]),
        ("a*(f*exp(-j*x) + (1 - f)*exp(-k*x))", [2, 0.3, 0.2, 2]),
        ("a*exp(-((x - m)/s)**2)*(1 + erf(k*(x - m)/s))", [2, 6, 1.5, -2]),
        ("a*lorentzian(x, m - d, w) + a*lorentzian(x, m + d, w)", [1, 5, 1.5, 0.4]),
        ("a*sin(w*x + b*sin(v*x + q))", [1, 6, 1.5, 1.2, 2]),
        ("hill", [1, 8, 3, -2]),
        (
            "a*gaussian(x, m, s) + b*gaussian(x, n, t) + c*gaussian(x, o, u)",
            [1, 2, 0.7, 3, 5, 0.3, 2, 8, 0.5],
        ),
    ],
)
def test_the_conventional_mirror_image_is_reported_on_any_seed(text, truth):
    y = Formula(text, ["x"]).evaluate(X, np.array(truth, float)) + NOISE
    for seed in range(4):
        fit = cw.fit(X, y, text, seed=seed)
        assert (np.abs(fit.params - truth) < 5 * fit.stderr).all(), fit.params
        assert not fit.solution.findings


BRANCHES = [
    ("10/V*ka/(ka - ke)*(exp(-ke*x) - exp(-ka*x))", [3, 1.5, 0.3], "V = 0.6"),
    ("10*ka/(V*ka - CL)*(exp(-CL/V*x) - exp(-ka*x))", [1.5, 3, 0.9], "ka = 0.3"),
    ("a*(q + (x - m)/w)**2/(1 + ((x - m)/w)**2) + c", [1, -0.5, 5, 0.6, 1], "a = -0.25"),
]


@pytest.mark.parametrize(("text", "truth", "other"), BRANCHES)
def test_another_branch_with_the_same_curve_is_named(text, truth, other):
    y = Formula(text, ["x"]).evaluate(X, np.array(truth, float)) + 1e-4 * NOISE
    for seed in range(3):
        fit = cw.fit(X, y, text, seed=seed)
        np.testing.assert_allclose(fit.params, truth, rtol=1e-3)
        assert [f.code for f in fit.findings if other in f.message] == ["several_optima"]


def test_bounds_that_rule_out_the_other_branch_leave_no_finding():
    text, truth, _ = BRANCHES[0]
    y = Formula(text, ["x"]).evaluate(X, np.array(truth, float)) + NOISE
    fit = cw.fit(X, y, text, bounds={"ka": (0, 1)})
    np.testing.assert_allclose(fit.params, [0.6, 0.3, 1.5], rtol=0.02)
    assert "several_optima" not in {finding.code for finding in fit.findings}


@pytest.mark.parametrize(("text", "truth"), [case[:2] for case in BRANCHES])
def test_batches_and_groups_stay_on_one_branch(rng, text, truth):
    truths = truth * rng.uniform(0.7, 1.3, (40, len(truth)))
    y = np.array([Formula(text, ["x"]).evaluate(X, own) for own in truths]) + 0.1 * NOISE
    np.testing.assert_allclose(cw.fit_many(X, y, text).params, truths, rtol=0.02)
    fit = cw.fit(np.tile(X, 8), y[:8].ravel(), text, groups=np.arange(8).repeat(len(X)))
    np.testing.assert_allclose(fit.params.reshape(-1, 8).T, truths[:8], rtol=0.02)


def test_top_is_above_bottom_in_rising_and_falling_curves():
    dose, slopes = np.geomspace(0.1, 100, len(X)), np.resize([1.5, -1.5], (40, 1))
    fits = cw.fit_many(dose, 1 + 7 / (1 + (3 / dose) ** slopes) + NOISE, "hill")
    np.testing.assert_allclose(fits.params, np.c_[[[1, 8, 3]] * 40, slopes], rtol=0.02)


def test_a_chirp_of_many_turns_is_found_on_any_seed():
    x = np.linspace(0, 2, 600)
    noise = np.random.default_rng(1).normal(0, 0.1, len(x))
    y = np.sin(2 * np.pi * (5 * x + 20 * x**2) + 1) + noise
    for seed in range(3):
        assert cw.fit(x, y, "a*sin(2*pi*(f*x + k*x**2) + p)", seed=seed).rss <= noise @ noise


@pytest.mark.parametrize("end", [3.3, 5.7, 6.44, 8.1, X[76] + 0.003, X[91] + 0.001])
def test_a_curve_that_ends_at_a_parameter(end):
    y = 2 * np.maximum(1 - X / end, 0) ** 0.35 + NOISE
    assert cw.fit(X, y, "a*max(1 - x/tc, 0)**b + c").rss <= NOISE @ NOISE


def test_many_curves_that_end_at_a_parameter(rng):
    y = 2 * np.maximum(1 - X / rng.uniform(4, 9, (100, 1)), 0) ** 0.35 + NOISE
    assert (cw.fit_many(X, y, "a*max(1 - x/tc, 0)**b + c").rss <= NOISE @ NOISE).all()


def test_a_start_keeps_its_labels_but_not_a_negative_width():
    text, truth = "a*gaussian(x, m, s) + b*gaussian(x, n, t)", np.array([1, 7, 0.5, 2, 3, 0.8])
    y = Formula(text, ["x"]).evaluate(X, truth) + NOISE
    for start in ({"a": 1, "m": 7.2, "s": -0.6, "b": 1, "n": 3, "t": 1}, {"m": 7.2}):
        np.testing.assert_allclose(cw.fit(X, y, text, start=start).params, truth, atol=0.02)


@pytest.mark.parametrize(("height", "is_reported"), [(1.0, True), (1.5, False)])
def test_an_optimum_nearly_as_good_is_reported(height, is_reported):
    y = np.exp(-4 * (X - 3) ** 2) + height * np.exp(-4 * (X - 7) ** 2) + NOISE
    found = [f for f in cw.fit(X, y, "gaussian").findings if f.code == "several_optima"]
    assert bool(found) == is_reported


def test_a_modulated_wave_is_found_where_its_carrier_has_no_power():
    depth = 2.405  # The first zero of the Bessel function J0, which is the carrier's amplitude.
    for carrier, rate in [(6.5, 1.8), (8.6, 1.3), (11.2, 2.4), (13.3, 1.9)]:
        y = 2 * np.sin(carrier * X + depth * np.sin(rate * X)) + NOISE
        fit = cw.fit(X, y, "a*sin(w*x + b*sin(v*x))")
        np.testing.assert_allclose(fit.params, [2, carrier, depth, rate], atol=0.01)


def test_the_slowest_of_aliased_waves_is_chosen():
    x = np.arange(40.0)
    for seed in range(5):
        fit = cw.fit(x, np.sin(2 * np.pi * 0.43 * x) + NOISE[:40], "sine", seed=seed)
        assert fit.params[1] == pytest.approx(0.43, abs=1e-3)


def test_the_square_of_a_wave_has_aliases_at_half_the_rate():
    x, text = np.linspace(0, 8, 200), "a*gaussian(x, m, s)*cos(pi*d*(x - m))**2"
    curve = Formula(text, ["x"]).evaluate(x, np.array([2, 3.7, 1, 2.6]))
    for seed in range(8):
        y = curve + np.random.default_rng(seed).normal(0, 0.02, len(x))
        assert cw.fit(x, y, text, seed=seed)["d"].value == pytest.approx(2.6, rel=0.01)


def test_features_that_a_small_sample_would_miss(rng):
    x = np.linspace(0, 10, 200_000)
    noise = rng.normal(0, 0.1, len(x))
    narrow = cw.fit(x, np.exp(-0.5 * ((x - 4) / 0.002) ** 2) + noise, "gaussian")
    np.testing.assert_allclose(narrow.params[:3], [1, 4, 0.002], rtol=0.05)
    assert cw.fit(x, np.sin(2 * np.pi * 700 * x) + noise, "sine").params[1] == pytest.approx(700)


def test_several_columns(rng):
    x = rng.uniform(-3, 3, (400, 2))
    y = np.exp(-2 * np.square(x - [1, -0.5]).sum(axis=1)) + rng.normal(0, 0.01, 400)
    fit = cw.fit(x, y, "a*exp(-((x1 - u)^2 + (x2 - v)^2)/(2*s^2))")
    np.testing.assert_allclose(fit.params, [1, 1, -0.5, 0.5], atol=0.02)


@pytest.mark.parametrize("model", ["decay", "gaussian", "sine", "logistic"])
@pytest.mark.parametrize(
    ("x", "y"), [([2], [1]), ([1, 2], [3, 1]), ([4] * 9, range(9)), (range(9), [0] * 9)]
)
def test_data_that_say_too_little_are_called_unidentified(model, x, y):
    assert "unidentified" in {finding.code for finding in cw.fit(x, y, model).findings}


def best_step(x, y):
    """The least residual sum of two levels, by trying every gap."""
    y = y[np.argsort(x)]
    sums, counts = np.cumsum(y)[:-1], np.arange(1, len(y))
    return (y @ y - sums**2 / counts - (y.sum() - sums) ** 2 / (len(y) - counts)).min()


@pytest.mark.parametrize("n", [60, 5000, 150_000])
@pytest.mark.parametrize("start", [None, {"t": 3.6, "a": 0, "b": 1}])
def test_a_step_lands_in_the_best_gap(rng, n, start):
    x = rng.uniform(0, 10, n)
    y = (x > 3.3) + rng.normal(0, 0.2, n)
    assert cw.fit(x, y, "where(x < t, a, b)", start=start).rss == pytest.approx(best_step(x, y))


def test_steps_of_many_curves_land_in_their_best_gaps(rng):
    y = (rng.uniform(1, 9, (60, 1)) < X) + rng.normal(0, 0.1, (60, len(X)))
    fits = cw.fit_many(X, y, "where(x < t, a, b)")
    np.testing.assert_allclose(fits.rss, [best_step(X, curve) for curve in y])


def test_a_jump_has_an_interval_in_place_of_an_error():
    fit = cw.fit(X, (X > 3) + NOISE, "where(x < t, a, b)")
    assert (fit["t"].lower, fit["t"].upper) == pytest.approx((X[35], X[36]))
    assert "between two rows" in fit.findings[0].message


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("f - d*(abs(x - t) < w)", [1, 0.3, 6.1, 0.7]),
        ("a + b*(x > s) + c*(x > t)", [0, 1, 2.3, -0.4, 7.7]),
        ("a*mod(x - t, T)/T + c", [2, 0.41, 1.73, 0]),
        ("a*sign(sin(w*x + p)) + c", [1, 3.3, 1, 0]),
    ],
)
def test_pulses_and_repeating_jumps(text, truth):
    y = Formula(text, ["x"]).evaluate(X, np.array(truth, float)) + NOISE
    for seed in range(3):
        assert cw.fit(X, y, text, seed=seed).rss <= NOISE @ NOISE


def test_a_wave_across_two_columns(rng):
    x = np.indices((40, 40)).reshape(2, -1).T * [1e-6, 1e3]
    y = np.sin(x @ [2.3e6, -1.7e-3] + 1) + rng.normal(0, 0.3, len(x))
    for seed in range(3):
        fit = cw.fit(x, y, "a*sin(2*pi*(x1/u + x2/v) + p)", seed=seed)
        np.testing.assert_allclose(2 * np.pi / abs(fit.params[1:3]), [2.3e6, 1.7e-3], rtol=0.01)


@pytest.mark.parametrize("origin", [1e5, 1e7, 1.7e9])
def test_sine_and_cosine_absorb_a_far_origin(origin):
    text, y = "a*sin(w*x) + b*cos(w*x) + c", np.sin(3 * X + 1) + NOISE
    near, far = cw.fit(X, y, text), cw.fit(X + origin, y, text)
    np.testing.assert_allclose(far(X + origin), near(X), atol=1e-3)
    assert far["w"].stderr == pytest.approx(near["w"].stderr, rel=1e-2)


def test_a_phase_stays_within_half_a_turn_of_its_start():
    y = 2 * np.sin(3 * X + 1) + NOISE
    for w in (2.6, 2.8, 3.2, 3.4):
        fit = cw.fit(X, y, "a*sin(w*x + p)", start={"a": 2, "w": w, "p": 13})
        assert abs(fit["p"].value - 13) <= np.pi


def test_a_wave_of_no_height_has_no_frequency():
    assert np.isinf(cw.fit(X, np.full(len(X), 5.0), "sine").stderr[1:3]).all()


def test_a_runaway_that_float64_stops_has_open_intervals():
    x = np.linspace(0, 5, 30)
    fit = cw.fit(x, 3 * np.exp(-x / 2) + 0.01 * np.sin(40 * x), "gaussian")
    assert fit["a"].upper == np.inf == -fit["mu"].lower
    assert np.isfinite(fit.interval()[3]).all()


def test_the_fold_of_a_magnitude_passes_between_few_rows(rng):
    x, text = np.array([50, 100, 200, 400, 800, 1200, 2000, 4000.0]), "abs(a*(1 - b*exp(-x/T)))"
    for time in (330, 550, 610, 1100, 1250):
        noise = rng.normal(0, 0.003, len(x))
        y = np.abs(1 - 1.9 * np.exp(-x / time)) + noise
        assert cw.fit(x, y, text).rss <= noise @ noise


@pytest.mark.parametrize("centre", [1.7, 4.2, 8.3])
def test_a_faint_narrow_peak_among_many_rows_is_found(rng, centre):
    x = np.linspace(0, 10, 60_000)
    y = 20 * np.exp(-x / 3) + 5 + 2 * np.exp(-0.5 * ((x - centre) / 0.005) ** 2)
    model = "a*exp(-x/tau) + b*exp(-(x - mu)**2/(2*w**2)) + c"
    fit = cw.fit(x, y + rng.normal(size=len(x)), model)
    assert fit["mu"].value == pytest.approx(centre, abs=0.005)


def test_a_started_position_picks_its_peak_on_any_seed():
    y = np.exp(-4 * (X - 3) ** 2) + 2 * np.exp(-4 * (X - 7) ** 2) + NOISE
    for seed in range(12):
        fit = cw.fit(X, y, "gaussian", start={"mu": 3.2}, seed=seed)
        assert fit["mu"].value == pytest.approx(3, abs=0.05)


def test_a_rough_position_still_finds_the_only_peak():
    y = 5 / (1 + ((X - 5) / 0.4) ** 2) + NOISE
    for place in np.linspace(3, 7, 9):
        fit = cw.fit(X, y, "gaussian", start={"mu": place})
        assert fit["mu"].value == pytest.approx(5, abs=0.05)


@pytest.mark.parametrize("centre", [1.234, 7.717, 9.009])
def test_a_tall_peak_that_a_small_sample_misses_beats_a_clear_low_one(rng, centre):
    x = np.linspace(0, 10, 50_000)
    y = np.exp(-((x - 4) ** 2) / 0.5) + 60 * np.exp(-0.5 * ((x - centre) / 0.001) ** 2)
    fit = cw.fit(x, y + rng.normal(0, 0.05, len(x)), "gaussian")
    assert fit["mu"].value == pytest.approx(centre, abs=0.001)


@pytest.mark.parametrize("first", [30_000, 111_111, 250_007])
def test_a_lone_peak_of_a_few_rows_is_found_in_any_order(rng, first):
    x = np.arange(400_000.0)
    y = 2 * np.exp(-0.5 * ((x - first) / 1.5) ** 2) + rng.normal(0, 0.1, len(x))
    for order in np.arange(len(x)), rng.permutation(len(x)):
        assert cw.fit(x[order], y[order], "gaussian")["mu"].value == pytest.approx(first, abs=0.5)


PEAK = "a*gaussian(x, m, s)"


def bell(x, centre, width):
    return np.exp(-0.5 * ((x - centre) / width) ** 2)


def in_two_orders(rng, x, y, model, **options):
    orders = np.arange(len(x)), rng.permutation(len(x))
    return [cw.fit(x[order], y[order], model, **options) for order in orders]


@pytest.mark.parametrize(
    ("strong", "height", "model"),
    [
        (lambda x: x / 1e4, 2, f"{PEAK} + b*x"),
        (lambda x: 5 * np.exp(-x / 1e5), 2, f"{PEAK} + b*exp(-x/tau)"),
        (lambda x: 0.3 * bell(x, 1e5, 2e4), 80, PEAK),
    ],
)
def test_a_peak_of_a_few_rows_is_found_beside_a_strong_feature(rng, strong, height, model):
    x = np.arange(600_000.0)
    y = rng.normal(strong(x) + height * bell(x, 310_003, 0.9), 0.1)
    for fit in in_two_orders(rng, x, y, model):
        assert fit["m"].value == pytest.approx(310_003, abs=0.3)


@pytest.mark.parametrize("noise", ["poisson", "binomial"])
def test_counts_find_a_peak_of_a_few_rows(rng, noise):
    x = np.arange(400_000.0)
    mean, options = 0.3 + 0.6 * bell(x, 310_003, 1.2), {}
    y = rng.poisson(200 * mean)
    if noise == "binomial":
        y, options = rng.binomial(200, mean), {"trials": 200}
    for fit in in_two_orders(rng, x, y, f"{PEAK} + c", noise=noise, **options):
        assert fit["m"].value == pytest.approx(310_003, abs=0.3)


def test_two_equal_peaks_of_a_few_rows_are_several_optima(rng):
    x = np.arange(400_000.0)
    peaks = 2 * (bell(x, 100_046, 1) + bell(x, 310_003, 1))
    y = peaks + rng.normal(0, 0.1, len(x)) * (peaks < 1e-9)
    for fit in in_two_orders(rng, x, y, PEAK):
        assert "several_optima" in [finding.code for finding in fit.solution.findings]


def test_a_search_of_mere_noise_ends_alike_in_any_order(rng):
    x, y = np.arange(130_000.0), rng.normal(size=130_000)
    first, second = in_two_orders(rng, x, y, f"{PEAK} + c")
    assert (abs(first.params - second.params) < 0.01 * first.stderr).all()


def test_a_step_that_separates_a_sample_of_the_rows_is_fitted(rng):
    x = np.linspace(0, 10, 100_000)
    y = rng.random(len(x)) < 0.5 + 0.5 * np.tanh(300 * (x - 5))
    for fit in in_two_orders(rng, x, y, "1/(1 + exp(-(a + b*x)))", noise="binomial"):
        assert abs(fit["b"].value - 2 * 300) < 3 * fit.stderr[1] < 300


@pytest.mark.parametrize("name", ["slit", "quality", "second_order", "verhulst", "lag_phase"])
def test_initial_guesses_follow_the_units(monkeypatch, name):
    """Powers of two change no rounding, so each parameter's guesses change by one factor."""
    rounds, draw = [], population.initial_guesses
    monkeypatch.setattr(
        population, "initial_guesses", lambda *a: rounds.append(draw(*a)) or rounds[-1]
    )
    (x, y, formula, _), firsts = simulate(name, 0), []
    for x_unit, y_unit in (1, 1), (2.0**20, 2.0**-6):
        rounds.clear()
        cw.fit(x * x_unit, y * y_unit, formula)
        firsts.append(rounds[0])
    for before, after in zip(firsts[0].T, firsts[1].T, strict=True):
        ratios = after[before != 0] / before[before != 0]
        assert np.allclose(ratios, ratios[:1], rtol=1e-9, atol=0)


def test_a_parameter_in_a_unit_of_its_own_is_found(rng):
    x = np.linspace(3e-10, 8e-10, 60)
    y = rng.normal(8 * ((3.2e-10 / x) ** 12 - (3.2e-10 / x) ** 6), 0.02)
    fit = cw.fit(x, y, "4*e*((1e-10*s/x)**12 - (1e-10*s/x)**6)")
    assert fit["s"].value == pytest.approx(3.2, abs=0.01)
