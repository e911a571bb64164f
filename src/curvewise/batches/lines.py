"""An array with a line for each curve, read as float64 a few lines at a time."""

import math
from typing import Any

import numpy as np

from curvewise.data.columns import DAY, as_array
from curvewise.data.gathering import COPY_LIMIT
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.kernels.fingerprint import scan
from curvewise.kernels.stacks import scan_blocks
from curvewise.kernels.threads import even_step, map_ranges

# The values that share a fingerprint, and so are read again before any one of them is used.
_BLOCK_VALUES = 1 << 15


class Lines:
    """`array` has an axis for each of `curves`, of that length or of 1. A line has shape `line`.

    It has one line if all curves share it. Missing values are NaN, and dates are days since
    `origin` or else the line's earliest. Small arrays are copied, and large ones fingerprinted.
    """

    def __init__(
        self,
        argument: str,
        array: Any,
        curves: tuple[int, ...],
        line: tuple[int, ...],
        origin: np.datetime64 | None = None,
    ) -> None:
        self.argument, self._curves, self._origin = argument, curves, origin
        self._is_borrowed = array.size > COPY_LIMIT
        array = array if self._is_borrowed else array.copy()
        own, tail = array.shape[: len(curves)], array.shape[len(curves) :]
        self.shape = (1 if math.prod(own) == 1 else math.prod(curves), *line)
        self._is_flat = len(self) == 1 or (own == curves and _merges(array, len(own)))
        self._array = array.reshape(len(self), *tail) if self._is_flat else array
        self._step = max(_BLOCK_VALUES // math.prod(line), 1)
        self._fingerprints = np.empty(-(-len(self) // self._step), np.int64)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, jobs: Any) -> Array:
        """The lines of a slice or an array of curves, contiguous."""
        values = self._as_given(jobs)
        is_plain = type(values) is np.ndarray and values.dtype.kind in "fiu"
        values = np.asarray(values, float, "C") if is_plain else as_array(values, self.argument)
        if values.dtype.kind == "M":
            earliest = np.fmin.reduce(values, axis=(1, 2), keepdims=True)
            values = (values - (earliest if self._origin is None else self._origin)) / DAY
        if values.shape[1:] != self.shape[1:]:
            values = np.broadcast_to(values, (len(values), *self.shape[1:]))
        return values if values.flags.c_contiguous and values.flags.aligned else values.copy()

    def step_for(self, total: int, least: int) -> int:
        """A step for threads. Lines that must be converted go in the least, to stay in cache."""
        array = self._array
        is_ready = type(array) is np.ndarray and array.dtype == float and array.flags.c_contiguous
        return even_step(total, least, 4 * least if is_ready else least)

    def survey(self, lowest: float, highest: float) -> list[int]:
        """Take the fingerprints, and list the lines with a value not strictly between these."""
        step, blocks = self._step, len(self._fingerprints)

        def look(first: int, stop: int) -> Any:
            values = self[first * step : stop * step]
            flat, width = values.ravel(), step * (values.size // len(values))
            if scan_blocks(self._fingerprints[first:stop], flat, width, lowest, highest):
                return ()
            is_outside = ((flat <= lowest) | (flat >= highest)).reshape(len(values), -1)
            return first * step + np.flatnonzero(is_outside.any(axis=1))

        found = map_ranges(look, blocks, self.step_for(blocks, 8))
        return [int(job) for jobs in found for job in jobs]

    def of_curve(self, job: int) -> Any:
        """One line as the user gave it, or a number if it has one value for all points."""
        line = self._as_given(slice(job, job + 1))[0]
        return line if line.shape == self.shape[1:] else line[0]

    def check_unchanged(self, jobs: Any) -> None:
        if not self._is_borrowed:
            return
        for block in {job // self._step if len(self) > 1 else 0 for job in jobs}:
            values = self[block * self._step : (block + 1) * self._step]
            if scan(values.ravel())[2] != self._fingerprints[block]:
                raise InputError(
                    f"{self.argument} has changed since fit_many, which borrowed it to save "
                    "memory. Fit again, and pass a copy if it must change afterwards."
                )

    def _as_given(self, jobs: Any) -> Any:
        if self._is_flat:
            return self._array if len(self) == 1 else self._array[jobs]
        jobs = np.arange(*jobs.indices(len(self))) if isinstance(jobs, slice) else jobs
        indices = zip(np.unravel_index(jobs, self._curves), self._array.shape, strict=False)
        return self._array[tuple(index % length for index, length in indices)]


def for_backend(lines: Any) -> Any:
    """What `fit_curves` can slice: the lines themselves, or the one that is shared."""
    return lines if lines is None or len(lines) > 1 else lines[:1]


def _merges(array: Any, axes: int) -> bool:
    """Whether the first axes can become one without a copy."""
    steps = [pair for pair in zip(array.shape[:axes], array.strides, strict=False) if pair[0] > 1]
    return all(steps[i][1] == math.prod(steps[i + 1]) for i in range(len(steps) - 1))
