import multiprocessing
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain

import numpy as np
import pytest

import curvewise as cw
from curvewise.data.gathering import gather
from curvewise.data.weighting import in_order_of_x
from curvewise.kernels.threads import cpu_quota, map_ranges


def long_fit():
    x = np.linspace(0, 1, 600_000)
    return cw.fit(x, np.sin(40 * x), "poly:5").params.tolist()


def peak(n, **options):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, n).astype(np.float32)
    fit = cw.fit(x, 3 * np.exp(-((x - 5) ** 2)) + rng.normal(0, 0.1, n), **options)
    return fit.band(np.linspace(0, 10, 5)).upper.tolist()


def cubics():
    fits = cw.fit_many(np.arange(64), np.random.default_rng(0).random((20_000, 64)), "poly:3")
    return fits.stderr.tolist()


@pytest.mark.parametrize(
    "job",
    [
        long_fit,
        cubics,
        partial(peak, 600_000),
        partial(peak, 600_000, model="a*exp(-(x - m)**2)", start={"m": 4.9}, noise="robust"),
    ],
)
def test_the_number_of_threads_changes_nothing(job, monkeypatch):
    monkeypatch.setenv("CURVEWISE_THREADS", "1")
    alone = job()
    monkeypatch.setenv("CURVEWISE_THREADS", "5")
    assert job() == alone


def test_ranges_within_ranges_come_in_order(monkeypatch):
    monkeypatch.setenv("CURVEWISE_THREADS", "3")

    def inner(start, stop):
        return list(map_ranges(lambda first, _: start + first, stop - start, 1))

    assert list(chain.from_iterable(map_ranges(inner, 205, 10))) == list(range(205))


def test_the_first_error_among_ranges_is_raised(monkeypatch):
    monkeypatch.setenv("CURVEWISE_THREADS", "3")

    def work(start, _stop):
        if start >= 7:
            time.sleep(0.02 * (start == 7))
            raise ValueError(start)

    with pytest.raises(ValueError, match=r"^7$"):
        list(map_ranges(work, 50, 1))


def test_many_rows_are_sorted_by_x_and_then_y(rng):
    x, y, sigma = rng.integers(0, 400_000, 550_000), *rng.uniform(1, 2, (2, 550_000))
    rows, order = in_order_of_x(gather(x, y, sigma)), np.lexsort([y, x])
    assert np.array_equal([rows.x, rows.y, rows.sigmas], [x[order], y[order], sigma[order]])


def test_calls_from_many_threads():
    with ThreadPoolExecutor(8) as pool:
        results = [pool.submit(long_fit) for _ in range(16)]
    assert [result.result() for result in results] == [long_fit()] * 16


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")
def test_calls_after_fork():
    before = long_fit()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(long_fit() != before), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_importing_loads_nothing_heavy():
    code = "import sys, curvewise; print({'numba', 'scipy', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("text", "cores"), [("250000 100000\n", 3), ("50000 100000\n", 1), ("max 100000\n", 64)]
)
def test_a_containers_quota_limits_the_cores(tmp_path, text, cores):
    (path := tmp_path / "cpu.max").write_text(text)
    assert min(cpu_quota(str(path)), 64) == cores
