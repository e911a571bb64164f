"""A random sample that can be drawn block by block, and merged."""

from typing import NamedTuple

import numpy as np

from curvewise.data.rows import Rows
from curvewise.kernels.arrays import Array


class Sample(NamedTuple):
    """Every row has a random key, and those with the `size` least keys are `drawn`."""

    drawn: Rows
    keys: Array
    size: int

    @classmethod
    def of(cls, size: int, rows: Rows) -> "Sample":
        # Seeded by the block's content, so that it is the same wherever and whenever it is drawn.
        rng = np.random.default_rng([rows.n, *np.array([rows.y[0], *rows.x_range]).view(np.uint64)])
        count = min(size, rows.n)
        # The least of n exponential keys, drawn without the others.
        keys = np.cumsum(rng.exponential(size=count) / (rows.n - np.arange(count)))
        drawn = rows.take(rng.choice(rows.n, count, replace=False))
        return cls(drawn.replace(borrowed=()), keys, size)

    def merge(self, other: "Sample") -> "Sample":
        keys = np.concatenate([self.keys, other.keys])
        least = np.argsort(keys, kind="stable")[: self.size]
        both = {
            name: np.concatenate([getattr(self.drawn, name), getattr(other.drawn, name)])
            for name in ("x", "y", "sigmas")
        }
        return Sample(self.drawn.replace(**both).take(least), keys[least], self.size)

    def rows(self, count: int) -> Rows:
        return self.drawn.take(slice(count))
