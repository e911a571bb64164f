"""xarray and Dask arrays give the numbers that NumPy's do. All data are simulated."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import curvewise as cw

TIME = np.linspace(0, 5, 30)
RNG = np.random.default_rng(0)
Y = 3 * np.exp(-TIME / RNG.uniform(1, 2, (4, 3, 1))) + RNG.normal(0, 0.02, (4, 3, 30))
COORDS = {"site": list("abcd"), "depth": [10, 20, 30], "time": TIME}
CUBE = xr.DataArray(Y, COORDS, ("site", "depth", "time")).transpose("time", ...)
DECAY = "a*exp(-x/tau)"


@pytest.mark.parametrize(
    ("x", "dim"), [("time", None), (CUBE.time, None), (TIME, "time"), (None, "time")]
)
def test_results_carry_the_labels(x, dim):
    fits, plain = cw.fit_many(x, CUBE, DECAY, dim=dim), cw.fit_many(TIME, Y, DECAY)
    assert fits.params.dims == ("site", "depth", "param")
    np.testing.assert_array_equal(fits.params, plain.params)
    assert fits["tau"].sel(site="c", depth=20) == plain["tau"][2, 1]
    assert fits.stderr.sel(site="c", depth=20, param="a") == plain.stderr[2, 1, 0]
    assert fits.sel(site="c", depth=20).rss == plain.rss[2, 1]
    assert fits.sel(depth=30).rss.dims == ("site",)
    assert fits[fits.ok].shape == (12,)
    assert fits.to_pandas().loc[("b", 30), "tau"] == plain["tau"][1, 2]
    assert fits.table().rows[5][:2] == ("b", 30)
    assert pickle.loads(pickle.dumps(fits)).to_xarray().identical(fits.to_xarray())


def test_arguments_are_matched_by_dimension():
    sigma = xr.DataArray([0.01, 0.02, 0.03, 0.04], {"site": list("abcd")})
    height = xr.DataArray([2.9, 3.0, 3.1], dims="depth")
    fits = cw.fit_many("time", CUBE, "a*exp(-time/tau)", sigma=sigma, fixed={"a": height})
    alone = cw.fit(TIME, Y[3, 0], DECAY, sigma=0.04, fixed={"a": 2.9})
    np.testing.assert_allclose(fits.params[3, 0], alone.params, rtol=1e-6)
    np.testing.assert_allclose(fits.stderr[3, 0], alone.stderr, rtol=1e-5)
    with pytest.raises(cw.InputError, match="different labels along 'site'"):
        cw.fit_many("time", CUBE, DECAY, sigma=sigma[::-1])
    with pytest.raises(cw.InputError, match="dim must name"):
        cw.fit_many(TIME, CUBE, DECAY)


def test_a_coordinate_of_dates():
    dates = pd.date_range("2024-01-01", periods=30)
    fits = cw.fit_many("time", CUBE.assign_coords(time=dates), "poly:1")
    np.testing.assert_allclose(fits["c1"][0, 0], np.polyfit(np.arange(30), Y[0, 0], 1)[0])
    assert fits[0, 0].rows.origin == dates[0]


def test_frames():
    frame = pd.DataFrame(Y[0].T, columns=list("uvw")).assign(t=TIME)
    fits = cw.fit_many(frame["t"], frame[list("uvw")].T, "a*exp(-t/tau)")
    np.testing.assert_allclose(fits.params, cw.fit_many(TIME, Y[0], DECAY).params)
    with pytest.raises(cw.InputError, match=r"Y\.T"):
        cw.fit_many(frame["t"], frame[list("uvw")], DECAY)


@pytest.mark.parametrize("model", ["poly:2", DECAY, lambda x, a, tau: a * np.exp(-x / tau)])
def test_dask_arrays(model):
    y, sigma = Y.copy(), np.random.default_rng(1).uniform(0.01, 0.03, Y.shape)
    y[1, 1] = np.nan
    plain = cw.fit_many(TIME, y, model, sigma=sigma)
    fits = cw.fit_many(TIME, da.from_array(y, (3, 2, 10)), model, sigma=da.from_array(sigma, 2))
    np.testing.assert_array_equal(fits.ok, plain.ok)
    np.testing.assert_allclose(fits.params, plain.params, rtol=1e-6)
    np.testing.assert_allclose(fits.stderr, plain.stderr, rtol=1e-5)
    np.testing.assert_allclose(fits[3, 2].residuals, plain[3, 2].residuals, atol=1e-6)


def test_a_chunked_data_array_on_a_cluster():
    from distributed import Client

    start = {"a": np.array([2.0, 3.0, 4.0]), "tau": 1.0}
    with Client(
        processes=False, n_workers=1, threads_per_worker=1, dashboard_address="127.0.0.1:0"
    ):
        fits = cw.fit_many("time", CUBE.chunk(site=1, depth=2), DECAY, start=start)
    np.testing.assert_allclose(fits.params, cw.fit_many(TIME, Y, DECAY).params, rtol=1e-6)


def test_a_bad_value_is_placed_in_the_whole_array():
    y = Y.copy()
    y[3, 2, 7] = np.inf
    with pytest.raises(cw.InputError, match=r"Y\[3, 2\].*row 7"):
        cw.fit_many(TIME, da.from_array(y, 2), DECAY)


@pytest.mark.parametrize("lazy", ["x", "sigma", "x sigma", "sigma tau c", "x sigma tau c"])
def test_several_dask_arguments_keep_their_roles(rng, lazy):
    x = rng.uniform(0, 5, (6, 30))
    given = {"x": x, "sigma": rng.uniform(0.01, 0.03, x.shape)}
    given |= {"tau": rng.uniform(1, 3, 6), "c": rng.uniform(4, 5, 6)}
    y = rng.normal(3 * np.exp(-x / 2) + given["c"][:, None], given["sigma"])

    def fits(y, x, sigma, tau, c):
        model = "a*exp(-x/tau) + c"
        return cw.fit_many(x, y, model, sigma=sigma, start={"tau": tau}, fixed={"c": c})

    expected = fits(y, **given)
    found = fits(da.from_array(y, 4), **given | {k: da.from_array(given[k]) for k in lazy.split()})
    np.testing.assert_allclose(found.params, expected.params, rtol=1e-6)
    np.testing.assert_allclose(found.stderr, expected.stderr, rtol=1e-6)


def test_dask_arguments_go_with_curves_in_memory():
    x, sigma = (da.from_array(np.broadcast_to(each, Y.shape), 2) for each in (TIME, 0.02))
    expected = cw.fit_many(TIME, Y, DECAY, sigma=0.02).stderr
    np.testing.assert_allclose(cw.fit_many(x, Y, DECAY, sigma=sigma).stderr, expected, rtol=1e-5)
