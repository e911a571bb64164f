"""The means and spreads of columns, in one pass that also vouches for the entries."""

from typing import Any, NamedTuple

import numpy as np

from curvewise.errors import InputError
from curvewise.kernels import tall
from curvewise.kernels.arrays import Array
from curvewise.kernels.threads import map_ranges
from curvewise.subspaces.matrices import check_entries, is_moderate, is_sparse
from curvewise.subspaces.operators import contiguous, rows_per_task


class Moments(NamedTuple):
    """`matrix` holds the complete rows, and `squares` their sums of squares about `mean`."""

    matrix: Any
    mean: Array
    squares: Array
    dropped: int = 0


def column_moments(matrix: Any) -> Moments:
    if matrix.shape[0] < 2:
        raise InputError("X has fewer than 2 complete rows. Give one row for each observation.")
    if is_sparse(matrix):
        check_entries(matrix, "X")
        moments = _of_sparse(matrix)
    else:
        moments = _of_dense(contiguous(matrix))
        if not is_moderate(moments.squares.sum()):
            missing = np.isnan(matrix)
            check_entries(np.where(missing, 0, matrix), "X")
            if dropped := int(missing.any(axis=1).sum()):
                return column_moments(matrix[~missing.any(axis=1)])._replace(dropped=dropped)
    if not moments.squares.any():
        raise InputError("All the rows of X are the same, so it has no components.")
    return moments


def _of_dense(x: Array) -> Moments:
    # Sums about a typical row keep their digits, whatever the offset.
    few = np.sort(x[:: -(-len(x) // 9)], axis=0)
    about = few[len(few) // 2].copy()

    def work(start: int, stop: int) -> Array:
        part = np.zeros((2, x.shape[1]))
        if x.flags.c_contiguous:
            tall.add_moments(part, x[start:stop], about)
        else:
            tall.add_row_moments(part, x.T, about, start, stop)
        return part

    with np.errstate(invalid="ignore", over="ignore"):
        sums, squares = np.sum(list(map_ranges(work, len(x), rows_per_task(x.shape[1]))), axis=0)
        return Moments(x, about + sums / len(x), np.maximum(squares - sums**2 / len(x), 0))


def _of_sparse(matrix: Any) -> Moments:
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    rows, columns = matrix.shape
    where = matrix.indices.astype(np.intp)
    mean = np.bincount(where, matrix.data, columns) / rows
    zeros = rows - np.bincount(where, minlength=columns)
    # A second pass removes the rounding of the first, which would give constants a spread.
    mean += (np.bincount(where, matrix.data - mean[where], columns) - zeros * mean) / rows
    squares = np.bincount(where, (matrix.data - mean[where]) ** 2, columns) + zeros * mean**2
    return Moments(matrix, mean, squares)
