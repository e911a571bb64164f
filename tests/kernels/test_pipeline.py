"""The shortened compiler, against Python running the same functions."""

import itertools

import numpy as np
from numba.core.runtime import _nrt_python, rtsys

from curvewise.kernels.arrays import Matrix, OutCube
from curvewise.kernels.compiling import kernel, routine

LAST = -1


def walk(start: int, stop: int, step: int) -> int:
    digest = 0
    for i in range(start, stop, step):
        for j in range(np.uint64(abs(i)), np.uint64(3)):
            digest = 2 * digest + i + int(j) ** 2 + 1
    return digest


def rearrange(out: OutCube, table: Matrix, line: int, column: int) -> float:
    pair = table[line, column], line
    out[line, LAST, column] = pair[0] + table[line][np.uint64(1)]
    out[0, np.uint64(0), 0] += pair[LAST]
    out[1, 0] = table.T[column, line]
    return table[LAST, -2]


@routine()
def counters(lines: int, columns: int):
    return np.zeros((lines, columns), np.int64)


def count(lines: int, columns: int) -> int:
    table, marks = counters(lines, columns), np.empty(3, dtype=np.bool_)
    marks[2] = True
    table[:, -1] += 2
    return table.sum() + marks[2] + table.strides[0]


def test_ranges_rise_fall_and_may_be_empty():
    compiled = kernel()(walk)
    for limits in itertools.product((-4, 0, 5), (-4, 0, 1, 5), (-3, -1, 1, 2)):
        assert compiled(*limits) == walk(*limits)


def test_indices_wrap_around_on_every_axis():
    compiled, table = kernel()(rearrange), np.arange(12.0).reshape(3, 4)
    for place in itertools.product(range(-3, 3), range(-4, 4)):
        ours, theirs = np.ones((3, 2, 4)), np.ones((3, 2, 4))
        assert compiled(ours, table, *place) == rearrange(theirs, table, *place)
        np.testing.assert_array_equal(ours, theirs)


def test_arrays_are_zeroed_and_freed():
    compiled = kernel()(count)
    assert compiled(3, 5) == 6 + 1 + 40
    _nrt_python.memsys_enable_stats()
    try:
        assert compiled(3, 5) == 6 + 1 + 40
        counts = rtsys.get_allocation_stats()
    finally:
        _nrt_python.memsys_disable_stats()
    assert counts.alloc == counts.free > 0
