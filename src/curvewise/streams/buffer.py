"""A buffer of single rows, which are checked on arrival and reduced together."""

import datetime
import math
from typing import Any

import numpy as np

from curvewise.data.columns import FLOAT
from curvewise.data.predictors import as_predictors
from curvewise.data.rows import Rows
from curvewise.regression.merging.summary import Summary

# Enough rows to hide the cost of reducing a block.
_CAPACITY = 1024
# Values within these limits cannot overflow a triangle. Others are reduced, and so tried, at once.
_SMALL, _LARGE = 1e-50, 1e50
_NUMBERS = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32})


class RowBuffer:
    """Accepts only rows that are plainly like those of a summary, so reducing them cannot fail."""

    def __init__(self, like: Summary) -> None:
        self._tally = tally = like.tally
        self._columns, self._names, self._origin = tally.columns, tally.labels.x, tally.origin
        self._shapes = (tally.columns,), (1, tally.columns)
        self._has_sigma = tally.sigma_per_row or tally.sigma is not None
        self._partial = [part for part, _ in like.model.parts if not part.is_total]
        self._numbers: list[float] = []
        self._capacity = _CAPACITY * (tally.columns + 2)

    def __len__(self) -> int:
        return len(self._numbers) // (self._columns + 2)

    @property
    def is_full(self) -> bool:
        return len(self._numbers) >= self._capacity

    def accept(self, x: Any, y: Any, sigma: Any) -> bool:
        """Keep the row, or return False if it is a block or needs the full checks."""
        if type(y) not in _NUMBERS:
            if type(y) is not np.ndarray or y.shape != (1,) or y.dtype is not FLOAT:
                return False
            y = y.item()
        if sigma is None:
            if self._has_sigma:
                return False
            sigma = 1.0
        elif not (self._has_sigma and type(sigma) in _NUMBERS and _SMALL < float(sigma) < _LARGE):
            return False
        try:
            values = self._listed(x)
            # One call finds NaN and infinity too.
            if len(values) != self._columns or not math.hypot(y, *values) < _LARGE:
                return False
        except (KeyError, OverflowError):
            return False
        for part in self._partial:
            point = np.array(values if self._columns == 1 else [values], dtype=float)
            if not abs(part.evaluate(point, np.ones(part.size)).item()) < _LARGE:
                return False
        self._numbers += (*values, y, sigma)
        return True

    def as_rows(self) -> Rows:
        table = np.array(self._numbers, dtype=float).reshape(-1, self._columns + 2)
        x = table[:, 0] if self._columns == 1 else table[:, :-2]
        x, y, sigmas = x.copy(), table[:, -2].copy(), table[:, -1].copy()
        rows = Rows(x, y).replace(
            columns=self._columns,
            x_range=(float(x.min()), float(x.max())),
            y_range=(float(y.min()), float(y.max())),
            labels=self._tally.labels,
            origin=self._origin,
        )
        if not self._has_sigma:
            return rows
        return rows.replace(sigmas=sigmas) if np.ptp(sigmas) else rows.replace(sigma=sigmas.item(0))

    def _listed(self, x: Any) -> Any:
        """The values in a row of x; none if it is in no common form."""
        kind = type(x)
        if self._origin is not None:
            is_date = isinstance(x, datetime.date | np.datetime64)
            days = float(as_predictors(x, self._origin).values) if is_date else -1.0
            # An earlier date may move the origin.
            return (days,) if days >= 0 else ()
        if kind is np.ndarray:
            return x.ravel().tolist() if x.shape in self._shapes and x.dtype.kind in "fi" else ()
        if kind is dict:
            x = [x[name] for name in self._names] if len(x) == self._columns else ()
        elif kind is not list and kind is not tuple:
            x = (x,)
        return x if _NUMBERS.issuperset(map(type, x)) else ()
