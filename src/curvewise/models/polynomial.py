"""Polynomials."""

from functools import cache
from typing import Any, Self

import numpy as np

from curvewise.data.rows import Rows
from curvewise.data.source import Source
from curvewise.kernels import chebyshev
from curvewise.kernels.arrays import Array
from curvewise.models.basis import Basis
from curvewise.models.formula.graph import Node
from curvewise.probability.arguments import whole

MAX_DEGREE = 500


class Polynomial(Basis):
    """c0 + c1 x + ... + cn x^n.

    It computes in Chebyshev polynomials of (x - centre) * scale, which maps the data to [-1, 1].
    Any centre and scale give the same curves, so each binding chooses its own.

    Parameters
    ----------
    degree : int
        The highest power, n.

    Examples
    --------
    >>> cw.fit([0, 1, 2, 3], [1, 6, 17, 34], cw.Polynomial(2)).params.round(6)
    array([1., 2., 3.])
    """

    span: tuple[float, float]
    centre: float
    scale: float
    is_movable = is_polynomial = True

    def __init__(self, degree: int) -> None:
        self.degree = whole(degree, "The degree", 0, MAX_DEGREE)
        self.names = _names(self.degree)

    def bind(self, rows: Source) -> Self:
        self._require_one_column(rows)
        bound = self.over(rows.x_range)
        bound.origin = rows.origin
        return bound

    def over(self, span: tuple[float, float]) -> Self:
        """Bound to a range of x."""
        bound = Polynomial.__new__(type(self))
        bound.degree, bound.names, bound.is_bound = self.degree, self.names, True
        bound.span = low, high = self._widened(*span)
        bound.centre, bound.scale = 0.5 * low + 0.5 * high, 2 / (high - low)
        bound.conversion = np.zeros((2, self.degree + 1, self.degree + 1))
        chebyshev.to_powers(bound.conversion, bound.centre, bound.scale)
        return bound

    def fill(self, block: Array, x: Array) -> None:
        chebyshev.fill(block, x, self.centre, self.scale, self.degree)

    def fill_exactly(self, columns: Array, x: Array) -> None:
        chebyshev.fill_exactly(columns, x, self.centre, self.scale)

    def evaluate(self, x: Array, coefficients: Array) -> Array:
        curve = np.empty(len(x))
        chebyshev.evaluate(curve, x, self.centre, self.scale, coefficients)
        return curve

    def param_columns(self, x: Array) -> Array:
        return np.vander(x, self.size, increasing=True)

    def column_nodes(self, x: Node) -> list[Node]:
        return [x**power for power in range(1, self.size)]

    def gram_part(self, coefficients: Array, rows: Rows) -> Array:
        products = np.zeros((self.degree + 2, self.degree + 2))
        chebyshev.gram(products, rows.x, rows.y, rows.sigmas, self.centre, self.scale, coefficients)
        return products

    @property
    def gram_rows(self) -> int:
        return 1 << 18

    curve_rows = gram_rows

    def own_penalty(self, spreads: Array) -> Array:
        """Higher orders are expected to be smaller."""
        return np.diag(spreads * np.arange(1, self.size))

    @property
    def trend(self) -> Self | None:
        return self if self.degree else None

    def change_from(self, old: Any, shift: float, at_one_point: bool) -> Array | None:
        # A single point has a made-up range, and stretching that would cancel all digits.
        stretch = 0.0 if at_one_point else self.scale / old.scale
        offset = (old.centre - self.centre + shift) * self.scale
        return None if (stretch, offset) == (1, 0) else _substitution(old.size, stretch, offset)

    def __repr__(self) -> str:
        return f"Polynomial({self.degree})"


def _substitution(size: int, stretch: float, offset: float) -> Array:
    """Column k holds the Chebyshev series in t of T_k(stretch t + offset)."""
    # t T_0 = T_1, and t T_j = (T_(j-1) + T_(j+1)) / 2.
    times_t = 0.5 * (np.eye(size, k=1) + np.eye(size, k=-1))
    times_t[1:2, 0] = 1
    times_argument = stretch * times_t + offset * np.eye(size)
    series = np.eye(size)
    series[1:2] = times_argument[:, 0]
    for k in range(2, size):
        series[k] = 2 * (times_argument @ series[k - 1]) - series[k - 2]
    return series.T


@cache
def _names(degree: int) -> tuple[str, ...]:
    return tuple(f"c{power}" for power in range(degree + 1))
