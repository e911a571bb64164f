"""One thread pool for all kernels.

Kernels are serial and release the GIL. Numba's own parallel layers are avoided, because they
abort under concurrent calls or after fork.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import numpy as np

from curvewise.kernels.arrays import Array

Item = TypeVar("Item")
Result = TypeVar("Result")

# Factorising a matrix of fewer numbers takes well under a second.
_LONG_FROM = 1 << 19
# Fewer ranges would leave threads idle at the end, and more would add to Python's overhead.
_RANGES = 16
_LEAST_COPIED = 1 << 18
_this_thread = threading.local()


def thread_count() -> int:
    """The value of CURVEWISE_THREADS, or else the number of usable cores."""
    requested = os.environ.get("CURVEWISE_THREADS", "")
    if requested.isdecimal():
        return max(1, int(requested))
    if hasattr(os, "sched_getaffinity"):
        return min(len(os.sched_getaffinity(0)), cpu_quota("/sys/fs/cgroup/cpu.max"))
    return os.cpu_count() or 1


@cache
def cpu_quota(path: str) -> int:
    """How many cores' time a container may use. Its threads are paused once that is spent."""
    try:
        with open(path, encoding="ascii") as file:
            allowed, period = map(int, file.read().split())
    except (OSError, ValueError):  # There is no container, or its quota is "max".
        return sys.maxsize
    return -(-allowed // period)


def map_ranges(work: Callable[[int, int], Result], total: int, step: int) -> Iterator[Result]:
    """Yield `work(start, stop)` for consecutive ranges of at most `step`, in order.

    With a fixed step, results do not depend on the number of threads. Each range should take
    well under a second, since Ctrl-C waits for those that are running.

    The caller takes ranges too, and never waits for a thread that has not begun. So a job that
    ends before the pool wakes loses nothing by it, and `work` may itself map ranges.
    """
    starts = range(0, total, step)
    if total <= step or (threads := thread_count()) == 1:
        yield from (work(start, min(start + step, total)) for start in starts)
        return
    left, done = deque(starts), dict[int, Any]()

    def take_ranges(until: int | None = None) -> None:
        while until not in done:
            try:
                start = left.popleft()
            except IndexError:
                return
            try:
                done[start] = work(start, min(start + step, total)), None
            except Exception as error:
                done[start] = None, error
                left.clear()

    helpers = [_pool(threads).submit(take_ranges) for _ in starts[1:threads]]
    try:
        for start in starts:
            take_ranges(until=start)
            while start not in done:
                if not (helper := helpers.pop()).cancel():
                    helper.result()
            result, error = done.pop(start)
            if error is not None:
                raise error
            yield result
    finally:
        left.clear()


def map_items(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `work(item)` for each item of a stream, in order, drawing only a few items ahead."""
    threads = 1 if hasattr(_this_thread, "is_worker") else thread_count()
    if threads == 1:
        yield from map(work, items)
        return
    pool = _pool(threads)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def even_step(total: int, least: int, most: int) -> int:
    """A step that gives each thread a few long ranges, for work whose results no step changes."""
    if total <= least:
        return least
    threads = thread_count()
    return max(min(-(-total // (threads * -(-_RANGES // threads))), most), least)


def run_ranges(work: Callable[[int, int], object], total: int, step: int) -> None:
    """`map_ranges` for work that writes its results in place."""
    deque(map_ranges(work, total, step), maxlen=0)


def in_blocks(function: Callable[[Array], Array], points: Array, step: int) -> Array:
    """One value for each of the points, from a function of at most `step` of them."""
    if 0 < len(points) <= step:
        return function(points)
    values = np.empty(len(points))

    def fill(first: int, stop: int) -> None:
        for start in range(first * step, stop * step, step):
            values[start : start + step] = function(points[start : start + step])

    # With several blocks to a range, threads seldom write to the same page of memory.
    blocks = -(-len(points) // step)
    run_ranges(fill, blocks, even_step(blocks, 1, 8))
    return values


def as_float64(array: Any) -> Array:
    """A copy in the same order. Threads share a large one, and so the first touch of its pages."""
    if array.size <= 2 * _LEAST_COPIED:
        return array.astype(np.float64)
    copy = np.empty_like(array, np.float64)
    step = even_step(len(array), -(-len(array) * _LEAST_COPIED // array.size), len(array))
    run_ranges(lambda start, stop: np.copyto(copy[start:stop], array[start:stop]), len(array), step)
    return copy


def meanwhile(function: Callable[[], Result]) -> Callable[[], Result]:
    """Start a call in the pool, while the caller does serial work. Returns what gives its value."""
    if (threads := thread_count()) == 1:
        return function
    future = _pool(threads).submit(function)
    return lambda: function() if future.cancel() else future.result()


def interruptibly(function: Callable[..., Result], matrix: Array, *rest: Any) -> Result:
    """One call that cannot be split. On a large matrix the pool makes it, so Ctrl-C is heard."""
    if matrix.size < _LONG_FROM or hasattr(_this_thread, "is_worker"):
        return function(matrix, *rest)
    return _pool(thread_count()).submit(function, matrix, *rest).result()


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(
        threads, "curvewise", initializer=setattr, initargs=(_this_thread, "is_worker", True)
    )


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
