import copy
import datetime
import pickle
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import curvewise as cw

CENTERS = np.linspace(0, 10, 7)
BASES = [
    cw.Polynomial(5),
    cw.Linear(),
    cw.Linear(intercept=False),
    cw.Gaussians(centers=CENTERS),
    cw.Sigmoids(centers=CENTERS, width=0.7),
    cw.Fourier(2, 7.0),
    cw.Splines(9, span=(0, 10)),
    cw.Functions(np.sin, np.sqrt),
    cw.Polynomial(2) + cw.Fourier(1, 3.0),
]
PRIORS = [None, "auto", "ard", cw.Normal(0, 4), cw.Ridge(0.3), cw.Ridge("evidence"), cw.Lasso(0.5)]


def simulated(n=200, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, n)
    return x, 3 + np.sin(x) + 0.2 * x + rng.normal(0, 0.2, n)


def fed(stream, x, y, sigma=None):
    """Single rows, then a block, then single rows again."""
    for index in [*range(20), slice(20, len(y) - 30), *range(len(y) - 30, len(y))]:
        stream.add(x[index], y[index], None if sigma is None else sigma[index])
    return stream


def assert_same(ours, batch, x, rtol=1e-9):
    assert (ours.names, ours.n, ours.dropped) == (batch.names, batch.n, batch.dropped)
    assert_allclose(ours.params, batch.params, rtol=rtol, atol=rtol * abs(batch.params).max())
    assert_allclose(ours.stderr, batch.stderr, rtol=rtol)
    assert_allclose([ours.rss, ours.noise_sd], [batch.rss, batch.noise_sd], rtol=rtol)
    assert_allclose(ours.log_evidence, batch.log_evidence, rtol=rtol)
    assert_allclose(ours(x), batch(x), rtol=rtol)
    assert_allclose(ours.band(x).sd, batch.band(x).sd, rtol=rtol)


@pytest.mark.parametrize("prior", PRIORS, ids=str)
@pytest.mark.parametrize("model", BASES, ids=repr)
def test_every_basis_and_prior_gives_the_batch_fit(model, prior):
    x, y = simulated()
    ours = fed(cw.Stream(model, prior=prior), x, y).fit()
    # Where a search sets the prior's strength, it stops a little differently.
    searched = prior not in (None, cw.Ridge(0.3))
    assert_same(ours, cw.fit(x, y, model, prior=prior), x, 1e-6 if searched else 1e-9)


@given(st.lists(st.integers(0, 60), max_size=8), st.sampled_from([0, 1.7e9]), st.randoms())
def test_any_split_order_and_merge(cuts, offset, random):
    x, y = simulated(60)
    x = 100 * x + offset
    pieces = np.split(np.argsort(x), sorted(cuts))
    random.shuffle(pieces)
    streams = [cw.Stream("poly:4") for _ in range(3)]
    for piece in pieces:
        stream = random.choice(streams)
        for index in piece if random.random() < 0.5 else [piece]:
            stream.add(x[index], y[index])
    merged = streams[0].merge(streams[1].merge(streams[2]))
    assert_same(merged.fit(), cw.fit(x, y, "poly:4"), x)


def test_a_polynomial_stays_exact_as_x_drifts():
    x = 1.7e9 + np.arange(20_000.0)
    y = np.sin((x - x[0]) / 3000) + np.random.default_rng(1).normal(0, 0.01, len(x))
    stream = cw.Stream("poly:9")
    for row in zip(x.tolist(), y.tolist(), strict=True):
        stream.add(*row)
    truth = np.polynomial.Chebyshev.fit(x - x[0], y, 9)(x - x[0])
    assert_allclose(stream.fit()(x), truth, rtol=0, atol=1e-12)


def test_the_rank_one_update_of_the_textbook():
    x, y = simulated(15)
    stream, mean, cov = cw.Stream("line", 0.5, cw.Normal(0, 0.5)), np.zeros(2), 0.5 * np.eye(2)
    for point, value in zip(x, y, strict=True):
        row = np.array([1, point])
        gain = cov @ row / (0.25 + row @ cov @ row)
        mean, cov = mean + gain * (value - row @ mean), cov - np.outer(gain, row @ cov)
        fit = stream.add(point, value).fit()
        assert_allclose(fit.params, mean, rtol=1e-10)
        assert_allclose(fit.cov, cov, rtol=1e-10)


@pytest.mark.parametrize("rescale", [False, True])
def test_a_sigma_for_each_row(rescale):
    x, y = simulated()
    sigma = 0.1 + x / 20
    stream = fed(cw.Stream("poly:3", rescale=rescale), x, y, sigma)
    assert_same(stream.fit(), cw.fit(x, y, "poly:3", sigma=sigma, rescale=rescale), x)
    with pytest.raises(cw.InputError, match="sigma"):
        stream.add(1.0, 2.0)
    with pytest.raises(cw.InputError, match="sigma"):
        stream.fit().band(x, of="data")


def test_a_shared_sigma_serves_new_readings():
    x, y = simulated()
    ours = fed(cw.Stream("poly:3", sigma=0.2), x, y).fit().band(x, of="data")
    assert_allclose(ours.sd, cw.fit(x, y, "poly:3", sigma=0.2).band(x, of="data").sd, rtol=1e-10)


def test_rows_in_every_form(rng):
    frame = pd.DataFrame(rng.integers(0, 50, (40, 3)), columns=["a", "b", "c"])
    y = rng.normal(size=40)
    forms = [
        dict,
        list,
        tuple,
        lambda row: row[::-1],
        lambda row: dict(row[::-1]),
        lambda row: row.to_numpy(),
        lambda row: row.to_numpy(np.float32)[None],
        lambda row: row.to_frame().T[["c", "a", "b"]],
    ]
    stream = cw.Stream(cw.Linear())
    for i in range(30):
        stream.add(forms[i % 8](frame.iloc[i]), y[i])
    stream.add(frame[["b", "c", "a"]][30:], y[30:])
    assert_same(stream.fit(), cw.fit(frame, y, cw.Linear()), frame)
    with pytest.raises(cw.InputError, match="columns"):
        stream.add({"a": 1, "b": 2, "d": 3}, 1.0)


@pytest.mark.parametrize("model", ["poly:2+fourier:1:7", cw.Linear()], ids=str)
def test_dates_count_from_the_earliest_in_any_order(model):
    days, y = simulated()
    dates = np.datetime64("2024-03-01") + (days * 86400).astype("timedelta64[s]")
    stream = fed(cw.Stream(model), dates[:100], y[:100])
    stream.merge(fed(cw.Stream(model), dates[100:].astype(datetime.datetime), y[100:]))
    assert_same(stream.fit(), cw.fit(dates, y, model), dates)
    assert stream.add(np.datetime64("NaT", "D"), 1.0).dropped == 1
    with pytest.raises(cw.InputError, match="dates"):
        stream.add(3.0, 1.0)


def test_bumps_centred_on_dates():
    days, y = simulated()
    dates = np.datetime64("2024-03-01") + (days * 86400).astype("timedelta64[s]")
    model = cw.Gaussians(centers=np.datetime64("2024-03-01") + np.arange(0, 11, 2))
    assert_same(fed(cw.Stream(model), dates, y).fit(), cw.fit(dates, y, model), dates)


def test_a_posterior_carries_on_with_its_own_knots():
    x, y = simulated()
    first = cw.fit(x[:100], y[:100], cw.Splines(8), sigma=0.2)
    stream = fed(cw.Stream(cw.Splines(8), 0.2, first.posterior), x[100:], y[100:])
    assert_allclose(stream.fit().params, cw.fit(x, y, first.model, sigma=0.2).params, rtol=1e-9)


@pytest.mark.parametrize("forget", [0.5, 0.9, 0.999])
@pytest.mark.parametrize("block", [1, 7, 5000])
def test_forgetting_is_weighted_least_squares_while_x_drifts(forget, block):
    x = 1.7e9 + np.arange(5000.0)
    y = np.sin((x - x[0]) / 40) + np.random.default_rng(2).normal(0, 0.1, len(x))
    stream = cw.Stream("poly:3", sigma=0.1, forget=forget)
    for start in range(0, len(x), block):
        stream.add(x[start : start + block], y[start : start + block])
    weights = forget ** np.arange(len(x))[::-1]
    age = (x - x[-1]) * (1 - forget)
    truth = np.polyval(np.polyfit(age, y, 3, w=np.sqrt(weights)), age[-5:])
    assert_allclose(stream.fit()(x[-5:]), truth, rtol=1e-9)
    assert (stream.n, stream.fit().n) == (5000, pytest.approx(weights.sum()))


def test_forgetting_with_more_parameters_than_weight(rng):
    x = rng.normal(size=(100, 6))
    x[:, 5] = x[:, 4]
    y = x @ np.arange(6.0)
    fit = cw.Stream("linear", sigma=1, forget=0.7).add(x, y).fit()
    assert_allclose(fit(x[-10:]), y[-10:], rtol=1e-8)


def test_merged_rows_arrive_after_the_others():
    x, y = simulated()
    first, second, whole = (cw.Stream("poly:2", forget=0.98) for _ in range(3))
    first.add(x[:120], y[:120]).merge(second.add(x[120:], y[120:]))
    assert_allclose(first.fit().params, whole.add(x, y).fit().params, rtol=1e-10)
    assert second.n == 80


@pytest.mark.parametrize(
    "row",
    [
        ([1.0, np.inf], 1.0),
        ([1.0, 2.0], np.inf),
        ([1.0, "2"], 1.0),
        ([1.0, np.complex128(2j)], 1.0),
        ([1.0, 2.0], "1"),
        ([1.0, 2.0, 3.0], 1.0),
        (1.0, 1.0),
        ([1.0, 1e300], 1.0),
        ([1.0, 2.0], 1e200),
        ([1.0, 2.0], 1.0, 0.5),
        ([[1.0, 2.0], [3.0, np.inf]], [1.0, 2.0]),
        ([[1.0, 2.0], [np.nan, 4.0]], [1.0, 2.0], 0.5),
        ([[1.0, 2.0], [3.0, 4.0]], [1.0]),
    ],
    ids=str,
)
def test_bad_rows_are_refused_at_once_and_change_nothing(row, rng):
    x, y = rng.normal(size=(60, 2)), rng.normal(size=60)
    stream, untouched = (fed(cw.Stream("linear"), x, y) for _ in range(2))
    with pytest.raises(cw.InputError):
        stream.add(*row)
    assert stream.fit().to_dict() == untouched.fit().to_dict()


def test_a_row_outside_a_function_s_domain_is_refused_at_once():
    stream = fed(cw.Stream(cw.Functions(np.log)), *simulated())
    with pytest.raises(cw.InputError, match="at x = -1"):
        stream.add(-1.0, 2.0)
    assert stream.fit().n == 200


def test_missing_values_are_counted():
    x, y = simulated()
    x[[0, 5, 50]], y[[1, 60, 199]] = np.nan, np.nan
    stream = fed(cw.Stream("poly:2"), x, y).add([], [])
    assert_same(stream.fit(), cw.fit(x, y, "poly:2"), CENTERS)
    assert stream.add(1.0, None).add(1.0, np.ma.masked).dropped == 8


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"model": cw.Splines(8)}, "range of x"),
        ({"model": "poly:1+gaussians:5"}, "range of x"),
        ({"model": "a*exp(-x/tau)"}, "basis"),
        ({"model": "auto"}, "basis"),
        ({"prior": cw.Ridge("loo")}, "rows again"),
        ({"prior": cw.Lasso("cv")}, "rows again"),
        ({"forget": 0}, "forget"),
        ({"forget": 1.5}, "forget"),
        ({"sigma": -1}, "positive"),
        ({"sigma": [1, 2]}, "one number"),
    ],
)
def test_what_cannot_work_is_refused_by_name(arguments, words):
    with pytest.raises(cw.InputError, match=words):
        cw.Stream(**{"model": "poly:2"} | arguments)


def test_an_empty_stream_has_no_fit_and_a_fit_has_no_rows():
    stream = cw.Stream("poly:1")
    with pytest.raises(cw.InputError, match="no rows"):
        stream.fit()
    fit = stream.add(*simulated()).fit()
    assert "not checked" in str(fit)
    with pytest.raises(cw.InputError, match="rows"):
        _ = fit.residuals


@pytest.mark.parametrize(
    "change", [{"model": "poly:3"}, {"prior": cw.Normal(0, 2)}, {"forget": 0.9}, {"sigma": 1}]
)
def test_unlike_streams_do_not_merge(change):
    settings = {"model": "poly:2", "prior": cw.Normal(0, 1)}
    stream = cw.Stream(**settings).add(*simulated())
    for other in (cw.Stream(**settings | change).add(*simulated()), stream, None):
        with pytest.raises(cw.InputError):
            stream.merge(other)
    assert stream.n == 200


def test_threads_lose_no_row():
    x, y = simulated(12_000)
    stream = cw.Stream("poly:3")

    def work(first):
        for i in range(first, len(y), 4):
            stream.add(x[i], y[i])
            if i % 1001 == 0:
                stream.fit()

    threads = [threading.Thread(target=work, args=(first,)) for first in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_same(stream.fit(), cw.fit(x, y, "poly:3"), CENTERS)


def test_memory_does_not_grow():
    stream = cw.Stream("poly:2").add(*simulated())
    tracemalloc.start()
    for i in range(30_000):
        stream.add(i / 7, i / 3)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 300_000


@pytest.mark.parametrize("forget", [None, 0.97])
@pytest.mark.parametrize("model", [b for b in BASES if not isinstance(b, cw.Functions)], ids=repr)
def test_a_saved_stream_resumes_exactly(model, forget, tmp_path):
    x, y = simulated()
    path = tmp_path / "stream.json"
    cw.Stream(model, 0.2, "auto", forget).add(np.nan, 1.0).save(path)
    stream = fed(cw.load(path), x[:100], y[:100])
    stream.save(path)
    copies = [cw.load(path), pickle.loads(pickle.dumps(stream)), copy.copy(stream), stream]
    documents = [fed(each, x[100:], y[100:]).fit().to_dict() for each in copies]
    assert documents[1:] == documents[:-1]
    whole = cw.Stream(model, 0.2, "auto", forget).add(x, y).fit()
    assert_allclose(documents[0]["rss"], whole.rss, rtol=1e-6)
    assert documents[0]["dropped"] == 1


def test_an_empty_stream_saves_what_its_model_froze(tmp_path):
    days, y = simulated()
    dates = np.datetime64("2024-03-01") + (days * 86400).astype("timedelta64[s]")
    first = cw.fit(dates[:100], y[:100], cw.Linear() + cw.Gaussians(3))
    for stream in (
        cw.Stream(first.model, prior=first.posterior),
        cw.Stream(cw.Gaussians(centers=dates[:4])),
    ):
        stream.save(tmp_path / "stream.json")
        loaded = cw.load(tmp_path / "stream.json")
        assert_array_equal(loaded.add(dates, y).fit().params, stream.add(dates, y).fit().params)


@pytest.mark.parametrize("prior", [None, "auto", cw.Ridge(0.3)], ids=str)
@pytest.mark.parametrize("model", BASES, ids=repr)
def test_a_fit_without_rows_updates(model, prior):
    x, y = simulated()
    x, y = x[np.argsort(x)], y[np.argsort(x)]
    y[150] = np.nan
    fit = cw.Stream(model, prior=prior).add(x[:100], y[:100]).fit()
    fit = fit.update(x[100:150], y[100:150]).update(x[150], y[150]).update(x[151:], y[151:])
    assert_same(fit, cw.fit(x, y, model, prior=prior), x, 1e-6 if prior == "auto" else 1e-9)
