"""Rows that are only limits, against a direct maximum of the likelihood. The data are simulated."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import log_ndtr
from statsmodels.tools.numdiff import approx_hess

import curvewise as cw
from curvewise.likelihoods.censored import deviance, tobit
from curvewise.streams import sources

DECAY = "a*exp(-x/tau)"
X = np.linspace(0, 5, 50)
TRUE = np.random.default_rng(0).normal(40 * np.exp(-X / 2), 3).round(3)
Y, SIDES = TRUE.clip(8.5, 33.5), (TRUE > 33.5) - 1 * (TRUE < 8.5)
TEXT = [f"{['', '>', '<'][side]}{y}" for y, side in zip(Y, SIDES, strict=True)]
MEASURED = np.count_nonzero(SIDES == 0)


def cost(point, curve=lambda a, tau: a * np.exp(-X / tau)):
    law = stats.norm(curve(*point[:2]), np.exp(point[2]))
    return -np.choose(SIDES + 1, [law.logcdf(Y), law.logpdf(Y), law.logsf(Y)]).sum()


@pytest.fixture(scope="module")
def fit():
    return cw.fit(X, Y, DECAY, censored=SIDES)


def test_values_errors_and_limits_are_those_of_the_likelihood(fit):
    best = optimize.minimize(cost, [40, 2, 1])
    assert_allclose(fit.params, best.x[:2], rtol=1e-5)
    # As in least squares, the errors are those of the curve's tangent.
    slopes = np.exp(-X / best.x[1]) * [np.ones(50), best.x[0] * X / best.x[1] ** 2]
    hessian = approx_hess(best.x, cost, args=(lambda *p: fit(X) + (p - best.x[:2]) @ slopes,))
    assert_allclose(fit.cov, np.linalg.inv(hessian)[:2, :2] * MEASURED / (MEASURED - 2), rtol=1e-3)
    # At a limit, the likelihood ratio is that of an F test, with the scale free.
    held = optimize.minimize(lambda rest: cost([rest[0], fit["tau"].upper, rest[1]]), [40, 1])
    ratio = (MEASURED - 2) * np.expm1(2 * (held.fun - best.fun) / MEASURED)
    assert ratio == pytest.approx(stats.f.ppf(0.95, 1, MEASURED - 2), rel=5e-3)


def test_a_given_sigma_is_held():
    best = optimize.minimize(lambda point: cost([*point, np.log(3)]), [40, 2])
    assert_allclose(cw.fit(X, Y, DECAY, censored=SIDES, sigma=3.0).params, best.x, rtol=1e-5)


def test_indometacin_matches_survreg(public_data):
    data = pd.read_csv(public_data / "lab/indometacin.csv").query("time >= 2")
    fit = cw.fit(data.time, np.log(data.conc.clip(0.1)), "line", censored=-1 * (data.conc < 0.1))
    assert_allclose(fit.params, [-0.64438694, -0.31254791], rtol=1e-6)
    assert_allclose(fit.stderr * np.sqrt(23 / 25), [0.18515382, 0.0449269], rtol=1e-5)


def test_a_limit_that_says_nothing_leaves_least_squares():
    plain = cw.fit(X, TRUE, DECAY, noise="normal")
    fit = plain.update(2.0, "<1000")
    assert_allclose([fit.params, fit.stderr], [plain.params, plain.stderr], rtol=1e-5)
    assert_allclose(fit.interval(), plain.interval(), rtol=1e-3)


def test_units_and_order_do_not_matter(fit):
    other = cw.fit(X[::-1], 1e-20 * Y[::-1], DECAY, censored=SIDES[::-1])
    assert_allclose(other.interval() / [[1e-20], [1]], fit.interval(), rtol=1e-4)


def test_the_intervals_of_groups_agree_with_their_errors():
    fit = cw.fit(X, Y, DECAY, censored=SIDES, groups=np.arange(50) % 2, shared=["tau"])
    assert_allclose(np.ptp(fit.interval(), axis=1), 4.1 * fit.stderr, rtol=0.1)


@pytest.mark.parametrize("kind", [list, np.array, pd.Series])
def test_text_marks_limits(fit, kind):
    assert_allclose(cw.fit(X, kind(TEXT), DECAY).params, fit.params)


@pytest.mark.parametrize("largest", [2**26, 1])
@pytest.mark.parametrize(("head", "separator", "mark"), [("x,y\n", ",", "."), ("", ";", ",")])
def test_a_file_marks_limits(fit, tmp_path, monkeypatch, largest, head, separator, mark):
    monkeypatch.setattr(sources, "LARGE_BYTES", largest)
    lines = [f"{x}{separator}{y}\n".replace(".", mark) for x, y in zip(X, TEXT, strict=True)]
    (path := tmp_path / "limits.csv").write_text(head + "".join(lines))
    table = cw.read(path)
    assert_allclose(cw.fit(*table.names, DECAY, data=path).params, fit.params)
    assert_allclose(cw.fit(table[0], table[1], DECAY).params, fit.params)
    with pytest.raises(cw.InputError, match="is a limit"):
        cw.fit(*table.names[::-1], "line", data=path)


def test_what_cannot_use_limits_refuses_them():
    for call, message in (
        (lambda: cw.Stream("line").add(X, TEXT), "has limits"),
        (lambda: cw.fit(X, TEXT, DECAY, censored=SIDES), "given twice"),
        (lambda: cw.fit(X, TEXT, DECAY, noise="robust"), "need normal noise"),
        (lambda: cw.fit(X, Y, DECAY, censored=SIDES < 0), "-1 where"),
        (lambda: cw.fit(X, Y, DECAY, censored=-np.ones(50)), "Every row is a limit"),
    ):
        with pytest.raises(cw.InputError, match=message):
            call()


@pytest.mark.parametrize("sigma", [None, 3.0])
def test_a_batch_gives_the_single_fits(sigma):
    rng = np.random.default_rng(1)
    true = np.where(rng.random((4, 50)) < 0.1, np.nan, rng.normal(40 * np.exp(-X / 2), 3, (4, 50)))
    y, sides = true.clip(8), -1 * (true < 8)
    fits = cw.fit_many(X, y, DECAY, censored=sides, sigma=sigma)
    each = [cw.fit(X, y[k], DECAY, censored=sides[k], sigma=sigma) for k in range(4)]
    assert_allclose(fits.params, [fit.params for fit in each], rtol=1e-5)
    assert_allclose(fits.stderr, [fit.stderr for fit in each], rtol=1e-4)


def test_the_fit_is_saved_drawn_and_resampled(fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    loaded = cw.load(tmp_path / "fit.json")
    assert_allclose(loaded.band(X, of="data").upper, fit.band(X, of="data").upper)
    below = [line for line in fit.plot().axes[0].lines if line.get_marker() == "v"]
    assert_allclose(below[0].get_xdata(), X[SIDES < 0])
    assert_allclose(fit.bootstrap(50).stderr, fit.stderr, rtol=0.3)


def test_limits_keep_their_digits_far_out_on_both_sides():
    z = np.array([-1e6, -300, -25.1, -24.9, -3, 0, 2, 30])
    sides = np.resize([1.0, -1.0], len(z))
    with mpmath.workdps(60):
        hazards = [mpmath.npdf(each) / mpmath.ncdf(each) for each in z]
        weights = [hazard * (hazard + each) for hazard, each in zip(hazards, z, strict=True)]
    expected = np.array([hazards * sides, weights], float)
    np.testing.assert_allclose(tobit(-sides * z, sides), expected, rtol=1e-9)
    found = deviance((-sides * z)[:, None], sides[:, None])
    np.testing.assert_allclose(found, -2 * log_ndtr(z), rtol=1e-12)


@pytest.mark.parametrize(
    ("model", "truth", "curve"),
    [
        ("a*exp(-(x - m)**2/(2*s**2))", [5, 3.5, 0.25], lambda z: np.exp(-z * z / 2)),
        ("a/(1 + ((x - m)/s)**2)", [5, 3.5, 0.2], lambda z: 1 / (1 + z * z)),
        ("a/(1 + exp(-(x - m)/s))", [5, 3.5, 0.25], lambda z: 1 / (1 + np.exp(-z))),
    ],
)
def test_a_curve_that_is_mostly_far_below_its_limit_is_found(model, truth, curve):
    rng = np.random.default_rng(0)
    true = rng.normal(truth[0] * curve((X - truth[1]) / truth[2]), 0.1, (12, 50))
    limits = np.linspace(0.8, 2, 12)[:, None]
    y, sides = np.maximum(true, limits), -1 * (true < limits)
    each = [cw.fit(X, y[k], model, censored=sides[k]).params for k in range(12)]
    for found in each, cw.fit_many(X, y, model, censored=sides).params:
        assert_allclose(found, [truth] * 12, rtol=0.2)
