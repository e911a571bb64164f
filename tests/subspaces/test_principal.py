import json

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import curvewise as cw

POINTS = np.array([[0, 1], [1, 3], [2, 4], [3, 8], [4, 9]])


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_the_first_component_is_the_perpendicular_fit():
    result = cw.pca(POINTS)
    assert result.explained[0] == pytest.approx(0.993904, abs=5e-7)
    assert result.components[0, 1] / result.components[0, 0] == pytest.approx(2.174221, abs=5e-7)
    assert_allclose(result.inverse_transform(result.transform(POINTS)), POINTS, atol=1e-14)
    assert_allclose(result.transform(POINTS).var(axis=0, ddof=1), result.variance)
    assert_allclose(result.transform(POINTS[3]), result.transform(POINTS)[3])


def test_published_arrest_rates(public_data):
    frame = pd.read_csv(public_data / "real" / "usarrests.csv", index_col="state")
    result = cw.pca(frame, scale=True)
    assert_allclose(result.sd, [1.5748783, 0.9948694, 0.5971291, 0.4164494], atol=5e-8)
    assert_allclose(result.components[0], [0.5358995, 0.5831836, 0.2781909, 0.5434321], atol=5e-8)
    assert "Assault alone" in repr(cw.pca(frame))


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize(
    "shape", [(30, 5), (5001, 21), (900, 150), (803, 410), (12, 90), (330, 700)]
)
def test_an_offset_costs_no_digits(rng, shape, scale):
    spread = rng.normal(size=shape) / np.arange(1, shape[1] + 1) @ rng.normal(size=(shape[1],) * 2)
    x = spread + 1e6
    exact = x - 1e6
    exact -= exact.mean(axis=0)
    _, values, vectors = np.linalg.svd(exact / (exact.std(0, ddof=1) if scale else 1), False)
    for given in (x, np.asfortranarray(x)):
        result = cw.pca(given, 4, scale=scale)
        assert_allclose(result.singular_values, values[:4], rtol=1e-11)
        assert_allclose(result.explained, values[:4] ** 2 / (values @ values), rtol=1e-11)
        assert_allclose(abs(result.components), abs(vectors[:4]), atol=1e-8)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shape", [(2003, 381), (120_001, 19)])
def test_components_that_reach_into_flat_noise(rng, shape, order):
    x = rng.normal(size=shape) + rng.normal(size=(shape[0], 3)) @ rng.normal(size=(3, shape[1]))
    values = np.linalg.svd((x - x.mean(axis=0)) / x.std(axis=0, ddof=1), compute_uv=False)
    result = cw.pca(np.asarray(x + 100, order=order), 10, scale=True)
    assert_allclose(result.singular_values, values[:10], rtol=1e-11)


def test_tiny_components_keep_their_digits(rng):
    left = np.linalg.qr(np.column_stack([np.ones(20_000), rng.normal(size=(20_000, 8))]))[0]
    values = 10.0 ** -np.arange(8)
    x = left[:, 1:] * values @ np.linalg.qr(rng.normal(size=(8, 8)))[0]
    assert_allclose(cw.pca(x).singular_values, values, rtol=1e-8)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("shape", [(500, 80), (80, 500)])
def test_sparse_data_are_centred(shape, scale):
    x = sparse.random_array(shape, density=0.1, rng=0).toarray()
    x[:, 3], x[:, 4] = 0, 0.1
    ours, dense = (cw.pca(data, 5, scale=scale) for data in (sparse.csc_array(x), x))
    assert_allclose(ours.explained, dense.explained, rtol=1e-11)
    assert_allclose(ours.transform(sparse.csr_array(x)), dense.transform(x), atol=1e-5)


@pytest.mark.parametrize("shape", [(100, 5), (60, 60), (400, 40), (40, 400)])
@pytest.mark.parametrize("rank", [0, 1, 3])
def test_the_automatic_rank_finds_the_signal(rng, shape, rank):
    def found(noise):
        signal = rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1]))
        return cw.pca(signal + noise * rng.normal(size=shape), "auto").k

    assert sum(found(0.2) == rank for _ in range(20)) >= 19
    assert not rank or found(0) == rank


def test_missing_rows_are_left_out_and_counted():
    gappy = np.vstack([POINTS, [np.nan, 1]])
    result = cw.pca(gappy)
    assert (result.n, result.dropped) == (5, 1)
    assert "1 left out" in repr(result)
    assert_allclose(result.components, cw.pca(POINTS).components)
    assert np.isnan(result.transform(gappy)[-1]).all()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
def test_columns_are_matched_by_name(frame):
    x, y = POINTS.T
    result = cw.pca(frame({"x": x, "y": y}))
    assert result.names == ("x", "y")
    assert_allclose(result.transform(frame({"y": y, "z": x, "x": x})), result.transform(POINTS))
    with pytest.raises(cw.InputError, match="no column 'y'"):
        result.transform(frame({"x": x, "z": y}))
    with pytest.raises(cw.InputError, match="column 'name'"):
        cw.pca(frame({"x": x, "name": list("abcde")}))


def test_display_keeps_names_as_text():
    result = cw.pca({"<b>$x^": POINTS[:, 0], "y": POINTS[:, 1]})
    assert "99.4%" in repr(result)
    assert "<b>$" not in result._repr_html_()
    assert json.loads(json.dumps(result.to_dict()))["n"] == 5
    assert result.table().header[-1] == "y"
    figure = result.plot()
    figure.canvas.draw()
    assert figure.axes[1].get_xlabel() == "PC1 (99.4%)"
    legend = result.plot_scores(POINTS, groups=list("aabbb")).axes[0].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["a", "b"]
    assert cw.pca(POINTS, 1).plot().axes[1].get_ylabel() == "PC1 (99.4%)"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cw.pca(POINTS, 3), "at most 2"),
        (lambda: cw.pca(POINTS, "all"), "'auto'"),
        (lambda: cw.pca(POINTS, 0.9), "whole number"),
        (lambda: cw.pca(POINTS[:1]), "fewer than 2"),
        (lambda: cw.pca(POINTS * np.nan), "fewer than 2"),
        (lambda: cw.pca(np.full((9, 2), 0.1)), "the same"),
        (lambda: cw.pca([[1, 2], [3, np.inf], [0, 1]]), r"X\[1, 1\] is inf"),
        (lambda: cw.pca(POINTS * 1e-200), "Change its units"),
        (lambda: cw.pca(aslinearoperator(POINTS)), "svd"),
        (lambda: cw.pca(POINTS).transform([1, 2, 3]), "2 columns"),
        (lambda: cw.pca(POINTS, 1).inverse_transform(POINTS), "1 columns"),
        (lambda: cw.pca(POINTS).plot_scores(groups=list("aabbb")), "pass X"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(cw.InputError, match=message):
        call()
