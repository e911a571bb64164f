import matplotlib.pyplot as plt
import numpy as np
import pytest

import curvewise as cw
from tests.textbook import SINE, sine, sparse_problem

BUMPS = cw.Gaussians(24, width=0.1)
RIDGES = [cw.Ridge(np.exp(log), penalize_constant=True) for log in (2.6, -0.31, -2.4)]


def test_the_reference_table_for_redrawn_x():
    terms = cw.bias_variance((0, 1), sine, BUMPS, prior=RIDGES, n=25, noise_sd=0.3, sets=2000)
    assert (abs(terms.bias2 - [0.0716, 0.0020, 0.00049]) < 5 * np.r_[4e-4, 1e-4, 4e-5]).all()
    assert (abs(terms.variance - [0.0107, 0.0236, 0.0384]) < 5 * np.r_[2e-4, 3e-4, 5e-4]).all()
    np.testing.assert_allclose(terms.total - terms.bias2 - terms.variance, 0.09)
    assert terms.best == 1


def test_the_reference_table_for_fixed_x_is_exact():
    terms = cw.bias_variance(np.linspace(0, 1, 25), sine, BUMPS, prior=RIDGES, noise_sd=0.3, sets=2)
    np.testing.assert_allclose(terms.bias2, [0.067192, 0.001171, 0.000215], atol=5e-7)
    np.testing.assert_allclose(terms.variance, [0.006367, 0.019951, 0.027084], atol=5e-7)


def test_averaging_fits_divides_their_variance():
    single, averaged = [], []
    for seed in range(12):
        terms = cw.bias_variance(
            (0, 1), sine, BUMPS, prior=RIDGES[2], n=25, noise_sd=0.3, sets=100, seed=seed
        )
        single.append(np.mean((terms.curves[0] - terms.truth) ** 2))
        averaged.append(np.mean((terms.averages[0] - terms.truth) ** 2))
        assert single[-1] == pytest.approx(terms.bias2[0] + terms.variance[0])
    assert np.mean(single) == pytest.approx(0.039, rel=0.1)
    assert np.mean(averaged) == pytest.approx(0.0009, rel=0.3)


def test_a_true_formula_has_variance_but_no_bias():
    x = np.linspace(0, 1, 50)
    entry = {"model": "a*sin(w*x)", "start": {"a": 1, "w": 6}}
    terms = cw.bias_variance(x, sine, entry, sigma=0.1, grid=x, sets=300)
    assert terms.variance[0] == pytest.approx(2 * 0.01 / 50, rel=0.2)
    assert terms.bias2[0] < 0.03 * terms.variance[0]


def test_resampling_finds_the_variance_and_cannot_split_the_rest(rng):
    x, y, _ = sparse_problem(rng, 1000, 9)
    terms = cw.bias_variance(x, y, "linear")
    assert terms.variance[0] == pytest.approx(10 / 1000, rel=0.2)
    assert terms.bias2_and_noise[0] == pytest.approx(1, rel=0.12)
    assert np.isnan([terms.bias2, terms.noise]).all() and "cannot be told apart" in repr(terms)


def test_resampling_ignores_row_order_and_units(rng):
    (x, y), order, models = SINE, rng.permutation(10), ["poly:0", "poly:1", ("poly:3", "auto")]
    terms = cw.bias_variance(x, y, models, sets=10)
    moved = cw.bias_variance(1e-15 * x[order], 1e15 * y[order], models, sets=10)
    np.testing.assert_allclose(moved.total / 1e30, terms.total, rtol=1e-6)


def test_the_plots_show_the_terms_and_the_average():
    terms = cw.bias_variance(*SINE, ["poly:2", "poly:0", "poly:1"], sets=10)
    sweep, fits = terms.plot().axes[0], terms.plot_fits([1]).axes[0]
    assert sweep.get_xlabel() == "degree"
    np.testing.assert_array_equal(sweep.lines[-1].get_ydata(), terms.total[[1, 2, 0]])
    np.testing.assert_array_equal(fits.lines[-2].get_ydata(), terms.averages[1])
    plt.close("all")


@pytest.mark.parametrize(
    ("x", "y", "options", "named"),
    [
        (SINE[0], sine, {}, "needs noise_sd"),
        ((0, 1), sine, {"noise_sd": 1}, "pass n="),
        (SINE[0], sine, {"noise_sd": 1, "n": 5}, "must be the range"),
        (SINE[0], lambda x: x[:3], {"noise_sd": 1}, "one value for each"),
        (*SINE, {"noise_sd": 1}, "for simulation"),
        (*SINE, {"sets": 1}, "sets"),
        ([1, 2, 3], [1, 2, 3], {}, "four rows"),
    ],
)
def test_bad_requests_are_refused(x, y, options, named):
    with pytest.raises(cw.InputError, match=named):
        cw.bias_variance(x, y, "poly:1", **options)


@pytest.mark.parametrize(
    ("models", "prior", "names"),
    [
        (("poly:3", "auto"), None, ("poly:3, auto prior",)),
        (("poly:1", "poly:3"), None, ("poly:1", "poly:3")),
        ("poly:3", map(cw.Ridge, (1, 2)), ("poly:3, ridge 1", "poly:3, ridge 2")),
    ],
)
def test_the_ways_to_give_a_sweep(models, prior, names):
    assert cw.bias_variance(*SINE, models, prior=prior, sets=2).names == names


def test_the_terms_for_many_rows_of_several_columns_do_not_depend_on_their_order():
    x = np.random.default_rng(0).random((2500, 2))
    first, second = (
        cw.bias_variance(each, lambda x: x[:, 0] * x[:, 1], "linear", noise_sd=0.1, sets=2)
        for each in (x, x[::-1])
    )
    assert first.bias2 == pytest.approx(second.bias2, 1e-9)
