"""All that a basis model needs to know of some rows, in constant memory.

A polynomial reduces each block in the block's own range, and summaries meet in the range that
covers both. Widening a range is well conditioned, so none is needed in advance.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from curvewise.data.rows import Rows
from curvewise.data.source import Source, Totals
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.linalg.banded import Reduced
from curvewise.models.basis import Basis
from curvewise.regression.merging.conversion import can_change_origin, convert, days_between, raised
from curvewise.regression.merging.tally import Range, Tally, moved, union
from curvewise.regression.reduction import reduce

_NEGLIGIBLE = 1e-100


@dataclass(frozen=True)
class Summary:
    """Immutable. `triangle` reduces the weighted `[model's columns | y - level]`.

    `model` is bound to `window`, which is the range of x unless rows have faded. `triangle.n`
    counts the rows by their weights, and `tally.n` counts all that were seen.
    """

    model: Basis
    triangle: Reduced
    level: float
    window: Range
    tally: Tally

    @classmethod
    def of(cls, model: Basis, rows: Rows, weights: Array | None = None) -> "Summary":
        """Reduce one or more rows. A row counts as `weights` rows, from 0 to 1, if given."""
        if model.needs_range:
            raise InputError(
                f"{model!r} needs the range of x in advance. Give it its span, or its centers "
                "and width, or use the model of an earlier fit."
            )
        model, tally = model.bind(rows), Tally.of(rows)
        if model.origin != rows.origin:  # A bound Linear keeps the origin of its first rows.
            model = bound_to(model, rows.x_range, tally)
        # An offset in y would cost digits in every merge.
        level = float(rows.y[-1]) if model.has_constant else 0.0
        y_range = rows.y_range[0] - level, rows.y_range[1] - level
        lowered = rows.replace(y=rows.y - level, y_range=y_range)
        if weights is None:
            return cls(model, reduce(model, lowered), level, rows.x_range, tally)
        lowered = lowered.take(counted := weights > _NEGLIGIBLE)
        lowered = lowered.replace(sigmas=lowered.errors / np.sqrt(weights[counted]), sigma=None)

        def reduced(model: Basis) -> Reduced:
            return _counting(reduce(model, lowered), float(weights.sum()))

        tally = tally._replace(totals=_weighted_totals(rows, weights))
        return cls(model, reduced(model), level, rows.x_range, tally)._narrowed(reduced)

    def merge(self, other: "Summary") -> "Summary":
        """The summary of the rows of both."""
        tally = self.tally.merge(other.tally)
        if _kinds(self.model) != _kinds(other.model):
            raise InputError(f"{self.model!r} and {other.model!r} differ. Use one model for both.")
        windows = [moved(each.window, each.tally.origin, tally.origin) for each in (self, other)]
        window = union(*windows)
        model = self.model
        if window != self.window or tally.origin != model.origin:
            model = bound_to(model, window, tally)

        def joined(model: Basis) -> Reduced:
            own: Any = self._converted(model)
            return own.merge(raised(other._converted(model), other.level - self.level))

        merged = Summary(model, joined(model), self.level, window, tally)
        return merged if merged.triangle.n == tally.n else merged._narrowed(joined)

    def faded(self, weight: float) -> "Summary":
        """After every row has come to count as `weight` times what it did."""
        triangle = _counting(self.triangle.scaled(math.sqrt(weight)), self.triangle.n * weight)
        totals = Totals(*(weight * value for value in self.tally.totals))
        tally = self.tally._replace(totals=totals._replace(mean=self.tally.totals.mean))
        return replace(self, triangle=triangle, tally=tally)

    def fits(self, model: Basis) -> bool:
        """Whether a bound model spans the same curves as the summary's."""
        return _kinds(model) == _kinds(self.model) and model.is_like(self.model)

    def source(self) -> Source:
        """A `Source` without rows, for a `Problem`. Its `n` is the weighted count."""
        return self.tally._replace(n=self.triangle.n).source()

    def triangle_for(self, model: Basis) -> Reduced:
        """The triangle of y itself, for `self.model` or another binding such as a posterior's."""
        return raised(self._converted(model), self.level)

    def _converted(self, model: Basis) -> Reduced:
        has_moved = days_between(self.model.origin, model.origin)
        if has_moved and not can_change_origin(model, self.tally.columns):
            raise InputError(
                f"The dates count from {self.model.origin} in some rows and from {model.origin} "
                f"in others, which changes {model!r}. Pass x as days since one date."
            )
        return convert(self.triangle, self.model, model, self.window[0] == self.window[1])

    def _narrowed(self, triangle_in: Callable[[Basis], Reduced]) -> "Summary":
        """Let a polynomial's range follow the rows that still count, to keep it conditioned."""
        parts = [(part.trend, place) for part, place in self.model.parts if part.trend]
        if not parts:
            return self
        (polynomial, place), matrix = parts[0], self.triangle.dense().matrix
        if not matrix[0, 0]:
            return self
        # The first column that varies is x itself, so the triangle holds its mean and spread.
        column = matrix[:, int(place.start)] / (matrix[0, 0] * polynomial.scale)
        mean = polynomial.centre + float(column[0])
        reach = (3 + 2 * polynomial.degree) * float(np.linalg.norm(column[1:]))
        low, high = max(self.window[0], mean - reach), min(self.window[1], mean + reach)
        if not 0 < high - low < 0.7 * (self.window[1] - self.window[0]):
            return self
        model = bound_to(self.model, (low, high), self.tally)
        with np.errstate(all="ignore"):
            triangle = triangle_in(model).dense()
            highest = np.linalg.norm(triangle.matrix[:, place.start + polynomial.degree - 1])
        if not highest < 100 * matrix[0, 0]:  # Rows outside the range still weigh too much.
            return self
        return replace(self, model=model, triangle=triangle, window=(low, high))


def bound_to(model: Basis, window: Range, tally: Tally) -> Basis:
    """A bound model again, with its polynomials in `window` and the tally's origin of dates."""
    bound = copy.copy(model.bind(tally._replace(x_range=window).source()))
    bound.origin = tally.origin
    return bound


def _kinds(model: Basis) -> list[tuple[type, int]]:
    return [(type(part), part.size) for part, _ in model.parts]


def _counting(triangle: Reduced, count: Any) -> Reduced:
    counted = copy.copy(triangle)
    counted.n = count
    return counted


def _weighted_totals(rows: Rows, weights: Array) -> Totals:
    sigmas = np.broadcast_to(rows.errors, rows.n)
    precisions = weights / np.square(sigmas)
    mean = np.average(rows.y, weights=precisions)
    squares = precisions @ np.square(rows.y - mean)
    sums = precisions.sum(), mean, squares, weights @ np.log(sigmas), weights @ np.square(sigmas)
    return Totals(*map(float, sums))
