import numpy as np
import odrpack
import pytest
from numpy.testing import assert_allclose

import curvewise as cw

X, Y = np.arange(5.0), np.array([1.0, 3, 4, 8, 9])
LINES = ["poly:1", "line", "linear"]


@pytest.mark.parametrize("model", LINES)
def test_pearson_york(public_data, model):
    path = public_data / "real" / "pearson_york.csv"
    fit = cw.fit("x", "y", model, data=path, sigma="sigma_y", sigma_x="sigma_x")
    assert_allclose(fit.params, [5.479910224, -0.480533407], rtol=2e-9)
    assert_allclose(fit.stderr, [0.294970735, 0.0579850090], rtol=1e-8)
    assert fit.rss == pytest.approx(11.8663531941, rel=1e-10)


@pytest.mark.parametrize("model", LINES)
@pytest.mark.parametrize("rescale", [False, True])
def test_equal_errors_give_the_perpendicular_fit(model, rescale):
    (across, both), (_, up) = np.cov(X, Y)
    slope = (up - across + np.hypot(up - across, 2 * both)) / (2 * both)
    fit = cw.fit(X, Y, model, sigma=1, sigma_x=1, rescale=rescale)
    assert_allclose(fit.params, [Y.mean() - slope * X.mean(), slope], rtol=1e-8)


@pytest.mark.parametrize("model", LINES)
@pytest.mark.parametrize("options", [{"sigma": 0}, {"rescale": True}, {}])
def test_exact_y_gives_the_fit_of_x_on_y(model, options):
    fit, inverse = cw.fit(X, Y, model, sigma_x=1, **options), cw.fit(Y, X, "poly:1")
    assert fit.params[1] == pytest.approx(1 / inverse.params[1], rel=1e-9)
    assert fit.noise_sd == 0
    if options.get("rescale"):
        assert fit.stderr[1] == pytest.approx(inverse.stderr[1] * fit.params[1] ** 2, rel=1e-7)


def test_exact_x_gives_least_squares():
    fit, plain = cw.fit(X, Y, "poly:2", sigma_x=0), cw.fit(X, Y, "poly:2")
    assert_allclose([fit.params, fit.stderr], [plain.params, plain.stderr], rtol=1e-7)
    assert fit.noise_sd == pytest.approx(plain.noise_sd)


def test_without_sigma_the_noise_in_y_is_estimated(rng):
    true = np.linspace(0, 10, 4000)
    fit = cw.fit(rng.normal(true, 0.5), rng.normal(2 * true, 1.5), "poly:1", sigma_x=0.5)
    assert fit.noise_sd == pytest.approx(1.5, rel=0.05)
    assert abs(fit.params[1] - 2) < 3 * fit.stderr[1]
    assert fit.rss == pytest.approx(fit.dof)


@pytest.mark.parametrize(
    ("model", "function", "truth"),
    [
        ("decay", lambda x, b: b[0] * np.exp(-x / b[1]) + b[2], [3, 1.5, 0.5]),
        ("poly:2", lambda x, b: b[0] + b[1] * x + b[2] * x**2, [4, -4, 1]),
        ("a*sqrt(x + 1) + b", lambda x, b: b[0] * np.sqrt(x + 1) + b[1], [2, 1]),
    ],
)
@pytest.mark.parametrize("n", [30, 700])
def test_curves_agree_with_odrpack(rng, model, function, truth, n):
    true, sigma_x = np.linspace(0, 5, n), rng.uniform(0.03, 0.1, n)
    x, y = rng.normal(true, sigma_x), rng.normal(function(true, truth), 0.1)
    fit = cw.fit(x, y, model, sigma=0.1, sigma_x=sigma_x, rescale=True)
    tight = {"sstol": 1e-15, "partol": 1e-14, "diff_scheme": "central", "maxit": 500}
    peer = odrpack.odr_fit(function, x, y, truth, weight_x=sigma_x**-2, weight_y=100.0, **tight)
    assert_allclose(fit.params, peer.beta, rtol=1e-6)
    assert_allclose(fit.stderr, peer.sd_beta, rtol=1e-4)
    assert fit.rss == pytest.approx(peer.sum_square, rel=1e-9)


@pytest.mark.parametrize("model", LINES)
def test_a_line_takes_the_best_of_several_minima(model):
    rng, slopes = np.random.default_rng(1), np.tan(np.linspace(-1.57, 1.57, 4001))[:, None]
    for _ in range(30):
        (x, y), (sigma_x, sigma) = rng.normal(size=(2, 6)), 10 ** rng.uniform(-1.5, 0, (2, 6))
        weights, gaps = 1 / (sigma**2 + slopes**2 * sigma_x**2), y - slopes * x
        gaps -= np.average(gaps, 1, weights, keepdims=True)
        fit = cw.fit(x, y, model, sigma=sigma, sigma_x=sigma_x)
        assert fit.rss <= (weights * gaps**2).sum(axis=1).min() * (1 + 1e-9)


def test_a_vertical_line_has_no_slope():
    with pytest.raises(cw.FitError, match="vertical"):
        cw.fit([-1, 1, -1, 1], [-3, -3, 3, 3], "poly:1", sigma=1, sigma_x=1)


def test_a_nearly_vertical_line_is_the_inverse_of_the_swapped_fit():
    x, y = [-1, 1, -1.01, 1], [-3, -3, 3, 3]
    fit, swapped = (cw.fit(*pair, "poly:1", sigma=1, sigma_x=1) for pair in ((x, y), (y, x)))
    assert fit.params[1] * swapped.params[1] == pytest.approx(1, rel=1e-6)


def test_a_poor_start_is_not_trusted(rng):
    true = np.linspace(0, 5, 40)
    x, y = rng.normal(true, 0.05), rng.normal(3e4 * np.exp(-true / 1.5), 300)
    errors, model = {"sigma": 300, "sigma_x": 0.05}, "a*exp(-x/tau)"
    fit = cw.fit(x, y, model, start={"a": -1, "tau": 20}, **errors)
    assert_allclose(fit.params, cw.fit(x, y, model, **errors).params, rtol=1e-7)


def test_no_row_is_matched_to_the_far_side_of_a_peak(rng):
    true, grid = np.linspace(0, 10, 40), np.linspace(-3, 13, 20_001)
    for _ in range(40):
        x, y = rng.normal(true, 0.3), rng.normal(10 * np.exp(-0.5 * (true - 5) ** 2), 0.2)
        fit = cw.fit(x, y, "a*exp(-0.5*(x-5)^2)", sigma=0.2, sigma_x=0.3)
        costs = ((x[:, None] - grid) / 0.3) ** 2 + ((y[:, None] - fit(grid)) / 0.2) ** 2
        assert fit.rss == pytest.approx(costs.min(axis=1).sum(), abs=3)


def test_the_scatter_that_x_causes_does_not_let_a_steep_decay_run_off():
    rng, true = np.random.default_rng(201), np.linspace(0, 10, 25)
    x, y = rng.normal(true, 0.3), rng.normal(8 * np.exp(-true / 0.7) + 1, 0.05)
    fit = cw.fit(x, y, "a*exp(-x/tau) + c", sigma_x=0.3)
    assert 0.4 < fit["tau"].value < 1 and fit.noise.sd < 0.1


def test_a_learned_sigma_y_does_not_vanish_while_rows_lie_beyond_a_crest():
    rng, true = np.random.default_rng(0), np.linspace(0, 10, 60)
    for _ in range(60):
        x, y = rng.normal(true, 0.15), rng.normal(2 * np.sin(2 * true) + 1, 0.05)
        fit = cw.fit(x, y, "a*sin(w*x + p) + c", sigma_x=0.15)
        assert fit.params == pytest.approx([2, 2, 0, 1], abs=0.3)
