"""`within` and `exclude`: the stretches of x whose rows are fitted."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from curvewise.data.gathering import join
from curvewise.data.new_rows import as_own_points
from curvewise.data.rows import Rows
from curvewise.data.source import Source
from curvewise.data.weighting import first_column
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array


class Window(NamedTuple):
    """Lines of `(low, high)` in the units of the fitted x. Each stretch includes its ends."""

    within: Array
    exclude: Array

    @classmethod
    def of(cls, within: Any, exclude: Any, rows: Source) -> "Window":
        if rows.own_columns != 1:
            raise InputError("within and exclude need one column of x. Put NaN in y instead.")
        return cls(_stretches(within, "within", rows), _stretches(exclude, "exclude", rows))

    def omits(self, x: Any) -> NDArray[np.bool_]:
        def holds(stretches: Array) -> Any:
            is_held = np.zeros(np.shape(x), bool)
            for low, high in stretches:
                is_held |= (low <= x) & (x <= high)
            return is_held

        return holds(self.exclude) | (~holds(self.within) & bool(len(self.within)))

    def applied(self, rows: Rows) -> Rows:
        """Like rows with no y, the omitted ones keep their places on a model's grid."""
        is_used = ~self.omits(x := first_column(rows.x))
        if not is_used.any():
            raise InputError(
                f"within and exclude leave no rows: x runs from {x.min():g} to {x.max():g}."
            )
        used, omitted = rows.take(is_used), rows.take(~is_used)
        is_whole, x = rows.kept is None, first_column(used.x)
        kept = np.ones(rows.n, bool) if rows.kept is None else rows.kept.copy()
        kept[kept.copy()] = is_used
        return used.replace(
            x_range=(float(x.min()), float(x.max())),
            y_range=(float(used.y.min()), float(used.y.max())),
            kept=kept,
            given_x=rows.x.copy() if is_whole else rows.given_x,
            given_groups=rows.groups if is_whole else rows.given_groups,
            places=rows.places,
            dropped=len(kept) - used.n,
            excluded=rows.excluded + rows.n - used.n,
            omitted=omitted if rows.omitted is None else join(rows.omitted, omitted),
            window=self,
        )


def windowed(rows: Source, within: Any, exclude: Any) -> Any:
    if within is None and exclude is None:
        return rows
    return Window.of(within, exclude, rows).applied(rows.held())


def _stretches(given: Any, argument: str, rows: Source) -> Array:
    """From one pair or a list of them, in either order. None leaves an end open."""
    pairs = [] if given is None else list(given) if _is_sequence(given) else [given]
    if pairs and not _is_sequence(pairs[0]):
        pairs = [pairs]
    stretches = np.tile([-np.inf, np.inf], (len(pairs), 1))
    for ends, pair in zip(stretches, pairs, strict=True):
        if is_pair := _is_sequence(pair) and len(pair) == 2:
            for side in (side for side in (0, 1) if pair[side] is not None):
                ends[side] = as_own_points(pair[side], rows)[0][0]
        if not is_pair or np.isnan(ends).any():
            raise InputError(
                f"{argument} must be (low, high) or a list of such pairs, not {given!r:.60}."
            )
    return np.sort(stretches)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or np.ndim(value) > 0
