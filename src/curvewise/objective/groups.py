"""The rows of each group, and their linearisation."""

from functools import cached_property
from typing import Any

import numpy as np

from curvewise.data.groups import members_of, without_codes
from curvewise.data.rows import Rows
from curvewise.data.weighting import argsort, order_of_x
from curvewise.kernels.arrays import Array
from curvewise.kernels.formula_fits import ONLY_LINEARISE
from curvewise.objective.backends import CompiledBackend, Data
from curvewise.regression.block_arrow import Arrow, columns_of, penalised
from curvewise.regression.constraints import box_of

_WIDEST = 2048


class GroupRows:
    """`pooled` holds all the rows, without their groups."""

    def __init__(self, model: Any, rows: Rows) -> None:
        assert rows.groups is not None
        self.model, self.codes = model, rows.groups
        self.pooled = without_codes(rows).replace(groups=None, group_names=())
        self.counts = np.bincount(self.codes, minlength=len(model.groups))
        self.width = min(self.counts.max(), _WIDEST, 64 + 8 * rows.n // len(model.groups))
        self.order, self.own = columns_of(model)
        self._lines = model.places[: len(model.groups)]
        self.places, self.backend = np.ascontiguousarray(self._lines[:, self.order]), None
        self._last: tuple[bytes, Any] = b"", None
        if model.model.program is not None and self.width == self.counts.max():
            self.backend = CompiledBackend(model.model, box_of(None, model.model.names))
            self.order = self.backend.columns.argsort()[self.order]

    @cached_property
    def _by_group(self) -> Any:
        """The positions of the rows by group, and in order of x if a sample is to be taken."""
        if self.width == self.counts.max() or self.model.model.needs_all_x:
            return argsort(self.codes)
        return order_of_x(self.pooled.replace(groups=self.codes))

    @cached_property
    def sampled(self) -> dict[int, Rows]:
        """All the rows of each group of which `curves` holds only a sample."""
        ends, large = self.counts.cumsum(), np.flatnonzero(self.counts > self.width).tolist()
        return {
            g: self.pooled.take(self._by_group[ends[g] - self.counts[g] : ends[g]]) for g in large
        }

    @cached_property
    def curves(self) -> Data:
        """The groups as a batch, padded with NaN. Of a very large group it holds a sample."""
        rows, order, counts = self.pooled, self._by_group, self.counts[:, None]
        ranks = np.arange(self.width)
        is_real = ranks < counts
        firsts = counts.cumsum()[:, None] - counts
        spread_out = ranks * np.maximum(counts, self.width) // self.width
        picks = order[np.where(is_real, firsts + spread_out, 0)]
        sigmas = np.broadcast_to(rows.errors, rows.n)[picks]
        return rows.x.reshape(rows.n, -1)[picks], np.where(is_real, rows.y[picks], np.nan), sigmas

    def linearise(self, point: Array, penalty: Array | None = None) -> Arrow:
        """With the rows of random effects, if there is a `penalty`."""
        if penalty is None:
            return Arrow(self.stack(point), self.places, self.own, self.pooled.n)
        return penalised(self.model, self.stack(point), self.pooled.n, penalty, point)

    def stack(self, point: Array) -> Array:
        """A triangle for each group. The last is kept, since a descent begins where one ended."""
        if (last := self._last)[0] != (key := point.tobytes()):
            self._last = last = key, self._stack(point)
        return last[1]

    def _stack(self, point: Array) -> Array:
        model = self.model
        if self.backend is not None:
            points = point[self._lines]
            points = points if model.change is None else points @ model.change.T
            found = self.backend.descend(self.curves, points, ONLY_LINEARISE, 1.0)
            stack = found.triangles
            stack[self.counts == 0] = 0
        else:
            stack = np.zeros((len(model.groups), len(self.order) + 1, len(self.order) + 1))
            for group, rows in self._each.items():
                coefficients = model.own_coefficients(point, group)
                stack[group] = model.member(group).linearise(rows, coefficients).matrix
        if model.change is not None:
            stack[:, :, :-1] = stack[:, :, :-1] @ model.change
        return stack.take([*self.order, -1], axis=2)

    @cached_property
    def _each(self) -> dict[int, Rows]:
        return {group: self.pooled.take(index) for group, index in members_of(self.codes).items()}
