"""Models that are linear in their coefficients: f(x) = u0 + u1 φ1(x) + u2 φ2(x) + ..."""

import math
from itertools import accumulate
from typing import Any, Self

import numpy as np

from curvewise.data.rows import Rows
from curvewise.data.source import Source
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.linalg.triangle import Triangle
from curvewise.models.base import MAX_PARAMETERS, Model
from curvewise.models.formula.graph import ONE, ZERO, Node, column, parameter


class Basis(Model):
    """A new basis defines `names` and `fill`, and `bind` if the data place its functions."""

    has_constant = is_linear = True
    # Whether it spans the same curves wherever x has its zero, given a constant.
    is_movable = False
    # Whether it is finite at every x.
    is_total = True

    def fill(self, block: Array, x: Array) -> None:
        """Write the columns at x, with the constant first, into the first lines of the block."""
        raise NotImplementedError

    def bind(self, rows: Source) -> Self:
        self._require_one_column(rows)
        return self.having(is_bound=True, origin=rows.origin)

    def own_penalty(self, spreads: Array) -> Array:
        """What the automatic prior holds near zero, given the spreads of the varying columns.

        The result multiplies their coefficients. Its last columns form an invertible square.
        """
        return np.diag(spreads)

    @property
    def parts(self) -> list[tuple["Basis", slice]]:
        """The bases that were added, each with the place of its varying columns."""
        return [(self, slice(self.has_constant, self.size))]

    @property
    def columns(self) -> int:
        """How many columns of x it is known to take, once it is bound."""
        return 1

    @property
    def trend(self) -> Any:
        """The `Polynomial` that its first columns are, if they are one."""
        return None

    def change_from(self, old: Any, shift: float, at_one_point: bool) -> Array | None:
        """Column k holds its column k in terms of those of another binding; None if they are equal.

        x has gained `shift` since `old`. `at_one_point` says that all the rows share one x.
        """
        if not self.is_like(old):
            raise InputError(
                f"{old!r} and {self!r} differ in their functions, knots, centers or widths. "
                "Give both the same model."
            )
        return None

    def own_penalties(self, spreads: Array) -> list[tuple[Array, int]]:
        return [(basis.own_penalty(spreads[place]), place.stop) for basis, place in self.parts]

    def less_known(self, x: Array, y: Array) -> Array:
        return y

    def jacobian(self, x: Array, coefficients: Array | None = None) -> Array:
        block = np.empty((self.size, len(x)))
        self.fill(block, x)
        return block

    def evaluate(self, x: Array, coefficients: Array) -> Array:
        return np.einsum("ji,j->i", self.jacobian(x), coefficients)

    def reduce_part(self, coefficients: Array, rows: Rows) -> Triangle:
        return Triangle.of_block(self._block(coefficients, rows))

    def graph(self) -> Node | None:
        if (columns := self.column_nodes(column(0))) is None:
            return None
        pairs = zip(self.names, [ONE] * self.has_constant + columns, strict=True)
        return sum((parameter(name) * node for name, node in pairs), ZERO)

    def column_nodes(self, x: Node) -> list[Node] | None:
        """What each parameter but the constant multiplies, if formulas can say it."""
        return None

    def __add__(self, other: Any) -> Any:
        if isinstance(other, Basis) and other.written is other and self.written is self:
            return Sum(*self.summands, *other.summands)
        return super().__add__(other)

    def _require_one_column(self, rows: Source) -> None:
        if rows.columns != 1:
            self.check_complex(rows)  # Its parts are told apart by a second column.
            raise InputError(
                f"{self!r} takes one column of x, not {rows.columns}. "
                "For several use Linear(), Functions(...) or a formula in x1, x2, ..."
            )

    def _span(self, rows: Source) -> tuple[float, float]:
        """The range of x, widened if it is a single point."""
        self._require_one_column(rows)
        return self._widened(*rows.x_range)

    def _widened(self, low: float, high: float) -> tuple[float, float]:
        if not math.isfinite(high - low):
            raise InputError(
                f"{self!r} needs a finite range of x in advance. "
                "Give it its centers or span, or use the model of an earlier fit."
            )
        if low == high:
            return low - (abs(low) or 1.0), high + (abs(high) or 1.0)
        return low, high


class Sum(Basis):
    """Bases side by side, which share one constant. Made by `+`."""

    def __init__(self, *bases: Basis) -> None:
        self.bases = bases
        self.has_constant = any(basis.has_constant for basis in bases)
        self._check_size()

    def bind(self, rows: Source) -> Self:
        bases = tuple(basis.bind(rows) for basis in self.bases)
        bound = self.having(bases=bases, is_bound=True, origin=rows.origin)
        names = [basis.names[0] for basis in bases if basis.has_constant][:1]
        for position, basis in enumerate(bases, 1):
            own = basis.names[basis.has_constant :]
            names += own if set(own).isdisjoint(names) else [f"{name}_{position}" for name in own]
        bound._check_size()
        bound.names = tuple(names)
        bound.conversion = bound._joint_conversion()
        return bound

    @property
    def parts(self) -> list[tuple[Basis, slice]]:
        widths = (basis.size - basis.has_constant for basis in self.bases)
        edges = list(accumulate(widths, initial=int(self.has_constant)))
        return [(basis, slice(*edges[i : i + 2])) for i, basis in enumerate(self.bases)]

    @property
    def summands(self) -> tuple[Basis, ...]:
        return self.bases

    def components(self, x: Array, params: Array) -> dict[str, Array]:
        """The constant goes with the first."""
        columns, curves = self.param_columns(x), dict[str, Array]()
        for basis, place in self.parts:
            own = slice(place.start if curves else 0, place.stop)
            curves[repr(basis)] = columns[:, own] @ params[own]
        return curves

    @property
    def columns(self) -> int:
        return max(basis.columns for basis in self.bases)

    @property
    def needs_range(self) -> bool:
        return any(basis.needs_range for basis in self.bases)

    @property
    def offsets(self) -> Array:
        offsets = np.zeros(self.size)
        for basis, place in self.parts:
            offsets[place] = np.broadcast_to(basis.offsets, basis.size)[basis.has_constant :]
        return offsets

    def fill(self, block: Array, x: Array) -> None:
        # Each part's constant lands on the line before its own, which the next one overwrites.
        for basis, place in reversed(self.parts):
            basis.fill(block[place.start - basis.has_constant : place.stop], x)
        if self.has_constant:
            block[0] = 1

    def fill_exactly(self, columns: Array, x: Array) -> None:
        columns[0, 0], columns[1, 0] = 1, 0
        for basis, place in self.parts:
            own = np.empty((2, basis.size, len(x)))
            basis.fill_exactly(own, x)
            columns[:, place] = own[:, basis.has_constant :]

    def is_like(self, bound: Model) -> bool:
        return (
            isinstance(bound, Sum)
            and len(self.bases) == len(bound.bases)
            and all(map(Basis.is_like, self.bases, bound.bases))
        )

    def _check_size(self) -> None:
        """A basis whose names the rows have yet to set is counted once it is bound."""
        widths = (len(getattr(basis, "names", ())) - basis.has_constant for basis in self.bases)
        if self.has_constant + sum(max(width, 0) for width in widths) > MAX_PARAMETERS:
            raise InputError(f"The sum of bases has over {MAX_PARAMETERS} parameters. Use fewer.")

    def _joint_conversion(self) -> Array | None:
        if all(basis.conversion is None for basis in self.bases):
            return None
        joint = np.zeros((2, self.size, self.size))
        np.fill_diagonal(joint[0], 1)
        for basis, place in self.parts:
            if basis.conversion is not None:
                own = np.r_[0, place]
                joint[:, own[:, None], own] = basis.conversion
        return joint

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.bases))
