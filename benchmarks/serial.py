"""The share of each large job that other cores cannot take. The data are simulated.

The job runs on one thread, with a pool that runs its tasks in place, and a timer interrupts it
thousands of times. A moment counts as parallel only within a task, and with the GIL released.
So the share needs no second core, and no quiet machine. Work in fewer tasks than `CORES` counts
as the serial share that would give the same gain, by Amdahl's law.

Words on the command line choose jobs, and may add "shuffled", "float32" or "sigma".
"""

import ctypes
import os
import signal
import sys
import time
import weakref
from concurrent.futures import Future
from functools import partial
from unittest.mock import patch

import numba
import numpy as np

import curvewise as cw
from benchmarks import pages
from curvewise.kernels import threads

PEAK, START = "a*exp(-(x - m)**2/(2*s**2)) + c", {"a": 2.5, "m": 5.0, "s": 1.1, "c": 0.8}


def peak(*shape):
    x = np.linspace(0, 10, shape[-1])
    return x, 3 * np.exp(-((x - 5.2) ** 2) / 1.6) + np.random.default_rng(0).normal(1, 0.05, shape)


def cubic(*shape):
    x = np.linspace(0, 10, shape[-1])
    return x, (x / 5 - 1) ** 3 + np.random.default_rng(0).normal(1, 0.05, shape)


JOBS = {
    "Degree 9, 1e7 rows": (cw.fit, (10**7,), {"model": "poly:9"}),
    "A peak, 1e7 rows": (cw.fit, (10**7,), {"model": PEAK}),
    "A peak with a start, 1e7 rows": (cw.fit, (10**7,), {"model": PEAK, "start": START}),
    "A robust peak, 1e7 rows": (cw.fit, (10**7,), {"model": PEAK, "noise": "robust"}),
    "The automatic curve, 1e7 rows": (cw.fit, (10**7,), {}),
    "50,000 cubics": (cw.fit_many, (50_000, 64), {"model": "poly:3"}),
    "200,000 cubics": (cw.fit_many, (200_000, 64), {"model": "poly:3"}),
    "200,000 peaks": (cw.fit_many, (200_000, 64), {"model": PEAK, "start": START}),
}
VARIANTS = {"shuffled", "float32", "sigma"}
CORES = 16


def job_of(name, variants=()):
    function, shape, options = JOBS[name]
    x, y = (cubic if "poly" in options.get("model", "") else peak)(*shape)
    rng = np.random.default_rng(1)
    if "shuffled" in variants:
        order = rng.permutation(len(x))
        x, y = x[order], y.take(order, axis=-1)
    if "float32" in variants:
        x, y = x.astype(np.float32), y.astype(np.float32)
    if "sigma" in variants:
        options = options | {"sigma": rng.uniform(0.049, 0.051, len(x))}
    return partial(function, x, y, **options)


class InPlace:
    """A pool that runs each task at once.

    `state` holds the depth of tasks, and the counts of serial and of parallel ticks. `maps` has
    the parallel ticks of each map, and the threads that would share them.
    """

    def __init__(self):
        self.state, self.maps, self.last = np.zeros(3, np.int64), [], lambda: None

    def submit(self, function, *arguments):
        # A single call aside is no more parallel than the ranges that it maps.
        is_shared = sys._getframe(1).f_code.co_name not in ("meanwhile", "interruptibly")
        future, before = Future(), self.state[2]
        self.state[0] += is_shared
        try:
            future.set_result(function(*arguments))
        finally:
            self.state[0] -= is_shared
        if is_shared and not self.state[0]:
            ticks, width = self.maps.pop() if function is self.last() else (0, 1)
            self.maps.append((ticks + self.state[2] - before, width + 1))
            self.last = weakref.ref(function)
        return future


def serial_share(job, seconds=3.0):
    pool, libc = InPlace(), ctypes.CDLL(None)
    holds_gil = ctypes.CFUNCTYPE(ctypes.c_int)(("PyGILState_Check", ctypes.pythonapi))
    state_at = ctypes.CFUNCTYPE(ctypes.POINTER(ctypes.c_int64), ctypes.c_size_t)(("labs", libc))
    address = pool.state.ctypes.data

    # A handler in Python would run only once it had the GIL.
    @numba.cfunc("void(intc)")
    def tick(_signal):
        state = state_at(address)  # labs returns its argument, here as a pointer.
        state[2 if state[0] and not holds_gil() else 1] += 1

    with patch.object(threads, "_pool", lambda _: pool), patch.dict(os.environ, threads_at(CORES)):
        job()
        libc.signal(signal.SIGALRM, ctypes.c_void_p(tick.address))
        end = time.process_time() + seconds
        signal.setitimer(signal.ITIMER_REAL, 1e-4, 4.7e-4)
        while time.process_time() < end:
            job()
        signal.setitimer(signal.ITIMER_REAL, 0)
    narrow = sum(ticks * max(CORES / width - 1, 0) for ticks, width in pool.maps) / (CORES - 1)
    return (pool.state[1] + narrow) / pool.state[1:].sum()


def threads_at(count):
    return {"CURVEWISE_THREADS": str(count)}


def best_time(job, count):
    times = []
    with patch.dict(os.environ, threads_at(count)):
        while len(times) < 3 or sum(times) < 0.3:
            start = time.perf_counter()
            job()
            times.append(time.perf_counter() - start)
    return min(times)


def main():
    rows, words = [], set(sys.argv[1:]) - {"--write"}
    for name in JOBS:
        if not all(word in name for word in words - VARIANTS):
            continue
        job = job_of(name, words)
        times = [best_time(job, count) for count in (1, 2) * 3]
        alone, paired, share = min(times[::2]), min(times[1::2]), serial_share(job)
        rows.append([name, pages.duration(alone), f"{alone / paired:.2f}x", f"{share:.1%}"])
        print("{:34} {:>8} {:>6} {:>6}".format(*rows[-1]), flush=True)
    if "--write" in sys.argv:
        header = ["Job", "On one core", "Gain from a second core", "Serial share"]
        pages.write_table("serial", header, rows)


if __name__ == "__main__":
    main()
