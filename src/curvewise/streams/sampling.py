"""A random sample that can be drawn block by block, and merged."""

from typing import NamedTuple

import numpy as np

from curvewise.data.rows import Rows
from curvewise.kernels.arrays import Array


class Sample(NamedTuple):
    """Every row has a random key from 0 to 1. `drawn` holds all whose keys are below `bound`.

    The bound lets `size` rows through, and some to spare, so that it seldom has to move.
    """

    drawn: Rows
    keys: Array
    bound: float
    size: int

    @classmethod
    def of(cls, size: int, rows: Rows) -> "Sample":
        # Seeded by the block's content, so that it is the same wherever and whenever it is drawn.
        seed = np.array([rows.n, rows.y[0], *rows.x_range]).view(np.uint64)
        whole = cls(rows.replace(borrowed=()), np.random.default_rng(seed).random(rows.n), 1, size)
        return whole._below((2 * size + 64) / rows.n)

    def merge(self, other: "Sample") -> "Sample":
        first, second = self._below(other.bound), other._below(self.bound)
        both = {
            name: np.concatenate([getattr(first.drawn, name), getattr(second.drawn, name)])
            for name in ("x", "y", "sigmas")
        }
        keys = np.concatenate([first.keys, second.keys])
        merged = Sample(self.drawn.replace(**both), keys, first.bound, self.size)
        if len(keys) <= 2 * self.size:
            return merged
        return merged._below(np.partition(keys, self.size)[self.size])

    def rows(self, count: int) -> Rows:
        """The `count` rows with the least keys, in the order of the data."""
        return self.drawn.take(np.sort(np.argsort(self.keys)[:count]))

    def _below(self, bound: float) -> "Sample":
        if bound >= self.bound:
            return self
        kept = np.flatnonzero(self.keys < bound)
        return Sample(self.drawn.take(kept), self.keys[kept], bound, self.size)
