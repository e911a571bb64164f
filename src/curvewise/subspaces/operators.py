"""A matrix less its column means and over its column scales, as something to multiply by.

Vectors are rows throughout. Neither dense nor sparse data are centred in memory.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from curvewise.kernels import sparse, tall
from curvewise.kernels.arrays import Array
from curvewise.kernels.lanes import WIDTH
from curvewise.kernels.threads import map_ranges, run_ranges
from curvewise.subspaces.matrices import is_sparse

_CELLS_PER_TASK = 1 << 21
_PANELS_PER_TASK = 4
_SLAB = 768
# With more columns than this, BLAS forms A'A faster.
NARROW = 256


class Operator(ABC):
    """A matrix A. `width` is the number of vectors that it multiplies most cheaply."""

    shape: tuple[int, int]
    width = 2

    @abstractmethod
    def times(self, vectors: Array) -> Array:
        """A v for each row v."""

    @abstractmethod
    def gram_times(self, vectors: Array, out: Array) -> None:
        """Write A'A v for each row v."""


def as_operator(
    matrix: Any, mean: Array | None = None, scale: Array | None = None, *, transposed: bool = False
) -> Operator:
    """`(matrix - mean) / scale`, or its transpose, for the result of `as_matrix`."""
    if isinstance(matrix, np.ndarray):
        return Dense(matrix, mean, scale, transposed)
    if not is_sparse(matrix):
        return _Foreign(matrix.H if transposed else matrix)
    return _Sparse(matrix, mean, scale, transposed)


class Dense(Operator):
    width = WIDTH

    def __init__(self, x: Array, mean: Array | None, scale: Array | None, transposed: bool) -> None:
        if transposed:
            if mean is not None:
                x = x - mean
                x = x if scale is None else np.divide(x, scale, out=x)
            x, mean, scale = x.T, None, None
        self.shape = rows, columns = x.shape
        self._x = contiguous(x)
        self._mean = np.zeros(columns) if mean is None else mean
        self._scale = np.ones(columns) if scale is None else scale
        self._step = min(rows, rows_per_task(columns))

    @cached_property
    def _rows(self) -> Array:
        return _by_rows(self._x)

    def times(self, vectors: Array) -> Array:
        scaled, x = np.divide(vectors, self._scale, order="C"), self._rows
        scores = np.empty((len(vectors), self.shape[0]))

        def work(start: int, stop: int) -> None:
            for some in _in_lanes(len(vectors)):
                tall.score_rows(scores[some], x, self._mean, scaled[some], start, stop)

        run_ranges(work, self.shape[0], self._step)
        return scores

    def gram_times(self, vectors: Array, out: Array) -> None:
        scaled, x = np.divide(vectors, self._scale, order="C"), self._rows

        def work(start: int, stop: int) -> Array:
            part = np.empty(scaled.shape)
            for some in _in_lanes(len(vectors)):
                tall.gram_product(part[some], x[start:stop], self._mean, scaled[some])
            return part

        out[:] = sum(map_ranges(work, self.shape[0], self._step)) / self._scale

    def gram(self) -> Array:
        """A'A, of which only the upper half is right."""
        scales = np.outer(self._scale, self._scale)
        if self.shape[1] > NARROW:
            return self._wide_gram() / scales

        def work(start: int, stop: int) -> Array:
            part = np.zeros((self.shape[1], self.shape[1]))
            if self._x.flags.c_contiguous:
                tall.add_gram(part, self._x[start:stop], self._mean)
            else:
                tall.add_gram_by_columns(part, self._x.T, self._mean, start, stop)
            return part

        return sum(map_ranges(work, self.shape[0], self._step)) / scales

    def _wide_gram(self) -> Array:
        """By SciPy's BLAS, as the eigenvalues will be: NumPy's has rival threads of its own."""
        from scipy.linalg.blas import dsyrk

        gram = np.zeros((self.shape[1], self.shape[1]), order="F")
        for start in range(0, self.shape[0], _SLAB):
            slab = self._x[start : start + _SLAB] - self._mean
            by_columns = slab.flags.f_contiguous
            stored = slab if by_columns else slab.T
            gram = dsyrk(1.0, stored, 1.0, gram, trans=by_columns, overwrite_c=True)
        return gram

    def slabs(self) -> Iterator[Array]:
        """The matrix itself, some rows at a time."""
        step = max(4 * self.shape[1], (1 << 16) // self.shape[1])
        for start in range(0, self.shape[0], step):
            slab = self._x[start : start + step] - self._mean
            yield np.divide(slab, self._scale, out=slab)


def rows_per_task(columns: int) -> int:
    return max(64, _CELLS_PER_TASK // columns)


def _in_lanes(count: int) -> Iterator[slice]:
    return (slice(first, first + WIDTH) for first in range(0, count, WIDTH))


def contiguous(x: Array) -> Array:
    """x, stored either by rows or by columns."""
    return x if x.flags.f_contiguous and x.flags.aligned else _by_rows(x)


def _by_rows(x: Array) -> Array:
    if x.flags.c_contiguous and x.flags.aligned:
        return x
    copy = np.empty(x.shape)
    step = rows_per_task(x.shape[1])
    run_ranges(lambda start, stop: np.copyto(copy[start:stop], x[start:stop]), len(x), step)
    return copy


class _Foreign(Operator):
    """SciPy's LinearOperator."""

    def __init__(self, operator: Any) -> None:
        self.shape, self._operator = operator.shape, operator

    def times(self, vectors: Array) -> Array:
        return np.ascontiguousarray(self._operator.matmat(vectors.T).T, dtype=np.float64)

    def gram_times(self, vectors: Array, out: Array) -> None:
        out[:] = self._operator.rmatmat(self.times(vectors).T).T


class _Sparse(Operator):
    def __init__(
        self, matrix: Any, mean: Array | None, scale: Array | None, transposed: bool
    ) -> None:
        count, width = matrix.shape
        rows = np.repeat(np.arange(count, dtype=np.uint32), np.diff(matrix.indptr))
        columns, values = matrix.indices.astype(np.uint32), np.ascontiguousarray(matrix.data)
        if mean is not None and scale is not None:
            mean, values = mean / scale, values / scale[columns]
        # Centring subtracts the outer product of these two.
        ones = None if mean is None else np.ones(count)
        self._forward = _Panels(rows, columns, values, count, ones, mean)
        self._backward = _Panels(columns, rows, values, width, mean, ones)
        if transposed:
            self._forward, self._backward = self._backward, self._forward
        self.shape = (width, count) if transposed else (count, width)
        self._pairs, self._images = np.empty((self.shape[1], 2)), np.empty((self.shape[0], 2))

    def times(self, vectors: Array) -> Array:
        out = np.empty((len(vectors), self.shape[0]))
        for first, second in _in_twos(len(vectors)):
            self._forward.multiply(self._pair(vectors, first, second), out[first], out[second])
        return out

    def gram_times(self, vectors: Array, out: Array) -> None:
        for first, second in _in_twos(len(vectors)):
            self._forward.multiply(self._pair(vectors, first, second), *self._images.T)
            self._backward.multiply(self._images, out[first], out[second])

    def _pair(self, vectors: Array, first: int, second: int) -> Array:
        def work(start: int, stop: int) -> None:
            self._pairs[start:stop, 0] = vectors[first, start:stop]
            self._pairs[start:stop, 1] = vectors[second, start:stop]

        run_ranges(work, len(self._pairs), 1 << 17)
        return self._pairs


def _in_twos(count: int) -> Iterator[tuple[int, int]]:
    return ((first, min(first + 1, count - 1)) for first in range(0, count, 2))


class _Panels:
    """Sparse entries grouped by panels of rows, less the outer product of `down` and `across`."""

    def __init__(
        self,
        rows: Any,
        columns: Any,
        values: Array,
        count: int,
        down: Array | None,
        across: Array | None,
    ) -> None:
        self._down, self._across = down, across
        self._edges = np.zeros(-(-count // sparse.PANEL) + 1, np.int64)
        self._entries = (rows, columns, values)
        if not sparse.find_panels(self._edges, rows):
            grouped = (np.empty_like(rows), np.empty_like(columns), np.empty_like(values))
            sparse.group_by_panel(*grouped, *self._entries, self._edges.copy())
            self._entries = grouped

    def multiply(self, pairs: Array, first: Array, second: Array) -> None:
        """Write the products with the two columns of `pairs`. The outputs may be one array."""
        packed = pairs.view(np.complex128)[:, 0]
        shift = 0j if self._across is None else np.einsum("i,i", self._across, packed)

        def work(start: int, stop: int) -> None:
            sparse.multiply_panels(first, second, *self._entries, self._edges, packed, start, stop)
            if self._down is not None:
                part = slice(start * sparse.PANEL, stop * sparse.PANEL)
                first[part], second[part] = (
                    first[part] - shift.real * self._down[part],
                    second[part] - shift.imag * self._down[part],
                )

        run_ranges(work, len(self._edges) - 1, _PANELS_PER_TASK)
