import datetime

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import curvewise as cw


@pytest.fixture
def xy(rng):
    x = rng.uniform(0, 3, 25)
    return x, np.exp(-x) + 0.05 * rng.normal(size=25)


def test_intervals_and_bands_are_those_of_statsmodels(xy):
    x, y = xy
    fit, peer = cw.fit(x, y, "poly:2"), sm.OLS(y, np.vander(x, 3, True)).fit()
    assert fit.interval(0.9) == pytest.approx(peer.conf_int(0.1))
    assert [fit["c1"].lower, fit["c1"].upper] == pytest.approx(peer.conf_int()[1])
    assert (fit.dof, fit.noise_sd**2) == pytest.approx((peer.df_resid, peer.scale))
    prediction = peer.get_prediction(np.vander([0.5, 4.0], 3, True))
    for of in ("curve", "data"):
        band = fit.band([0.5, 4.0], of=of)
        assert np.c_[band.lower, band.upper] == pytest.approx(prediction.conf_int(obs=of == "data"))


@pytest.mark.parametrize("prior", [None, cw.Ridge(0.3)], ids=str)
@pytest.mark.parametrize("model", ["poly:3", cw.Splines(5, span=(0, 3))], ids=str)
def test_leave_one_out_is_exact(xy, rng, model, prior):
    x, y = xy
    sigma = rng.uniform(1, 3, 25)
    misses = [
        y[row] - cw.fit(x[kept], y[kept], model, sigma=sigma[kept], prior=prior)(x[row])
        for row, kept in enumerate(~np.eye(25, dtype=bool))
    ]
    fit = cw.fit(x, y, model, sigma=sigma, prior=prior)
    assert fit.loo == pytest.approx(np.mean(np.square(misses)))


def test_no_freedom_left_makes_every_error_infinite():
    fit = cw.fit([0, 1], [1, 3], "poly:1")
    assert fit.params == pytest.approx([1, 2])
    assert np.isinf([*fit.stderr, *fit.interval().ravel(), fit.band(0.5).upper, fit.loo]).all()
    assert "No degree of freedom" in fit.findings[0].message
    assert np.isfinite(cw.fit([0, 1], [1, 3], "poly:1", sigma=1).stderr).all()


def test_samples_follow_the_posterior(xy):
    fit = cw.fit(*xy, "poly:2")
    draws = fit.sample(40_000, seed=1)
    assert np.cov(draws.T) == pytest.approx(fit.cov, rel=0.05)
    assert (abs(draws.mean(axis=0) - fit.params) < 0.03 * fit.stderr).all()


def test_update_is_the_fit_of_all_rows_with_the_frozen_model(xy):
    x, y = xy
    first = cw.fit(x[:12], y[:12], cw.Gaussians(4))
    both = first.update(x[12:], y[12:])
    assert both.params == pytest.approx(cw.fit(x, y, first.model).params)
    assert (first.n, both.n) == (12, 25)


def test_a_sigma_for_each_row_is_needed_for_new_rows_too(xy):
    fit = cw.fit(*xy, "poly:1", sigma=np.linspace(1, 2, 25))
    for call in (lambda: fit.band(1, of="data"), lambda: fit.update([1], [2])):
        with pytest.raises(cw.InputError, match="pass sigma="):
            call()
    assert fit.band(1, of="data", sigma=3).sd ** 2 == pytest.approx(fit.band(1).sd ** 2 + 9)


def test_results_take_the_shape_of_x(xy):
    fit = cw.fit(*xy, "poly:2")
    for shape in [(), (0,), (4,), (2, 3)]:
        assert np.shape(fit(np.ones(shape))) == np.shape(fit.band(np.ones(shape)).sd) == shape
    assert np.isnan(fit([1, np.nan])).tolist() == [False, True]


def test_columns_are_matched_by_name(rng):
    frame = pd.DataFrame(rng.normal(size=(20, 3)), columns=["u", "v", "y"])
    fit = cw.fit(["u", "v"], "y", cw.Linear(), data=frame)
    assert fit(frame[["y", "v", "u"]]) == pytest.approx(frame.y - fit.residuals)
    with pytest.raises(cw.InputError, match="lacks the column 'v'"):
        fit(frame[["u", "y"]])


def test_predictions_and_updates_take_dates():
    days = np.arange("2020-01-10", "2020-01-16", dtype="datetime64[D]")
    fit = cw.fit(days, 2.0 * np.arange(6), "poly:1")
    assert fit(datetime.date(2020, 1, 20)) == pytest.approx(20)
    assert fit.update(
        days - np.timedelta64(9, "D"), 2.0 * np.arange(6) - 18
    ).params == pytest.approx([0, 2], abs=1e-12)
    with pytest.raises(cw.InputError, match="dates"):
        cw.fit([1, 2, 3], [1, 2, 4], "poly:1")(days)


def test_a_fit_is_immutable(xy):
    fit = cw.fit(*xy, "poly:1")
    with pytest.raises(AttributeError):
        fit.rss = 0
    for array in (fit.params, fit.stderr, fit.cov, fit.residuals):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (2.123456, 0.0251, "2.123 ± 0.025"),
        (1234.5, 99.9, "1230 ± 100"),
        (3.0345e-9, 6.07e-11, "3.035e-9 ± 0.061e-9"),
        (-1e-5, 0.3, "0.00 ± 0.30"),
        (2.5, np.inf, "2.5 ± ∞"),
    ],
)
def test_values_are_rounded_to_their_errors(value, error, text):
    assert f"a = {text} (" in repr(cw.Estimate("a", value + 1e-15 * value, error, (0, 1)))


@pytest.mark.parametrize("name", ["log_evidence", "noise_sd"])
def test_totals_are_not_taken_from_borrowed_rows_that_changed(rng, name):
    x, y, sigma = rng.uniform(1, 2, (3, 140_000))
    fit = cw.fit(x, y, "poly:1", sigma=sigma)
    sigma *= 2
    with pytest.raises(cw.InputError, match="sigma has changed"):
        getattr(fit, name)


def test_columns_cannot_change_places_or_rows_unnoticed(rng):
    import pandas as pd

    frame = pd.DataFrame(rng.normal(size=(9, 3)), columns=["a", "b", "y"])
    fit = cw.fit(frame[["a", "b"]], frame.y, "linear")
    assert "a" in fit and "y" not in fit
    with pytest.raises(cw.InputError, match="same order"):
        cw.fit(frame[["b", "a"]], frame.y, "linear", prior=fit.posterior)
    with pytest.raises(cw.InputError, match="indexes"):
        fit.update(frame[["a", "b"]], frame.y[::-1])


def test_design_matrix_has_the_columns_of_the_parameters(xy):
    x, y = xy
    assert (cw.Polynomial(3).design_matrix(x) == np.vander(x, 4, True)).all()
    for model in ("poly:2+fourier:1:2", "splines:6", cw.Gaussians(3), "linear", "a + b*log(x)"):
        fit, new = cw.fit(x, y, model), [0.5, np.nan, 2.0]
        assert fit.model.design_matrix(new) @ fit.params == pytest.approx(fit(new), nan_ok=True)
    with pytest.raises(cw.InputError, match="not linear"):
        cw.fit(x, y, "a*exp(-x/tau)").model.design_matrix(x)


def test_sampled_curves_are_those_of_the_sampled_parameters(xy):
    fit = cw.fit(*xy, "poly:2")
    expected = fit.sample(4, seed=3) @ np.vander([0.0, 1, 5], 3, True).T
    assert fit.sample(4, seed=3, x=[0, 1, 5]) == pytest.approx(expected)


def test_r_squared_is_that_of_statsmodels(xy):
    x, y = xy
    peer = sm.WLS(y, np.vander(x, 3, True), 1 / (1 + x) ** 2).fit()
    assert cw.fit(x, y, "poly:2", sigma=1 + x).r_squared == pytest.approx(peer.rsquared)
    robust = cw.fit(x, y, "poly:2", noise="robust")
    assert robust.r_squared == pytest.approx(1 - np.mean(robust.residuals**2) / y.var())


def test_the_posterior_of_no_rows_is_the_prior():
    prior = cw.Normal([1, 2], [[1, 0.5], [0.5, 2]])
    fit = cw.Stream("poly:1", sigma=0.5, prior=prior).fit()
    assert fit.params == pytest.approx(prior.mean)
    assert fit.posterior.cov == pytest.approx(prior.cov)
    assert fit.band(2.0, of="data").sd ** 2 == pytest.approx(1 + 2 * 2 * 0.5 + 4 * 2 + 0.25)
    assert "c1" in str(fit)
    batch = cw.fit([0, 1, 3], [1, 3, 8], "poly:1", sigma=0.5, prior=prior)
    assert fit.update([0, 1, 3], [1, 3, 8]).params == pytest.approx(batch.params)


def test_positions_in_place_of_column_names_are_refused_as_such(tmp_path):
    (path := tmp_path / "rows.csv").write_text("t,y\n0,1\n1,3\n2,4\n")
    for data in (path, {"t": [0, 1, 2], "y": [1, 3, 4]}):
        for x, y in ((0, 1), ("t", 1)):
            with pytest.raises(cw.InputError, match="name of a column, not a position"):
                cw.fit(x, y, "line", data=data)
