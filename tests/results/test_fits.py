import pickle

import numpy as np
import pytest

import curvewise as cw

X = np.linspace(0, 5, 30)


@pytest.fixture(scope="module")
def fits():
    """Simulated decays, of which one has no points."""
    rng = np.random.default_rng(0)
    y = 3 * np.exp(-X / rng.uniform(1, 2, (4, 3, 1))) + rng.normal(0, 0.02, (4, 3, 30))
    y[2, 0] = np.nan
    return cw.fit_many(X, y, "a*exp(-x/tau)")


def test_indexing_follows_numpy(fits):
    for key in (1, slice(1, None, 2), (..., -1), fits.ok, ([3, 0], [1, 2])):
        assert isinstance(fits[key], cw.Fits)
        np.testing.assert_array_equal(fits[key].rss, fits.rss[key])
        np.testing.assert_array_equal(fits[key]["tau"], fits.params[..., 1][key])
    fit = fits[1:][-1][2]
    assert fit.params.tolist() == fits.params[3, 2].tolist()
    assert fit["tau"].lower < fits["tau"][3, 2] < fit["tau"].upper
    assert [fit.rss for fit in fits[0]] == fits.rss[0].tolist()
    with pytest.raises(IndexError):
        fits[4]
    with pytest.raises(cw.InputError, match="Did you mean 'tau'"):
        fits["taus"]


def test_they_cannot_be_changed(fits):
    with pytest.raises(AttributeError):
        fits.params = None
    with pytest.raises(ValueError, match="read-only"):
        fits.params[0] = 0


def test_summary(fits):
    text = str(fits)
    assert "Fits of 12 curves" in text
    assert "1 could not be fitted" in text
    assert f"{np.nanmedian(fits['tau']):.4f}" in text
    assert "<table>" in fits._repr_html_()
    assert "1 could not be fitted" in str(fits[2, :1])


def test_table_and_frame_have_a_row_for_each_curve(fits):
    frame = fits.to_pandas()
    assert list(frame) == ["a", "a_stderr", "tau", "tau_stderr", "rss", "points", "ok"]
    assert frame.loc[(1, 2), "tau_stderr"] == fits.stderr[1, 2, 1]
    np.testing.assert_array_equal(fits.table().to_pandas()["tau"], frame["tau"])
    assert fits.table().to_csv().splitlines()[7].startswith("2,0,")
    assert fits.to_xarray()["params"].shape == (4, 3, 2)


def test_they_pickle(fits):
    again = pickle.loads(pickle.dumps(fits[1:]))
    np.testing.assert_array_equal(again.params, fits.params[1:])
    np.testing.assert_array_equal(again[0, 1].residuals, fits[1, 1].residuals)
