"""A formula that is linear in its parameters, as a basis.

Its columns are its derivatives in the parameters. Far from x = 0, powers of x are too alike for
float64. So wherever columns span g(x) times all polynomials up to some degree, g(x) times
Chebyshev polynomials over the range of the data take their place, as in `Polynomial`.
"""

import math
from collections import defaultdict
from fractions import Fraction
from functools import cached_property, lru_cache, reduce
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyadd, polymul, polysub

from curvewise.data.rows import Rows
from curvewise.data.source import Source
from curvewise.kernels.arrays import Array
from curvewise.models.base import Model
from curvewise.models.basis import Basis
from curvewise.models.formula.graph import ONE, ZERO, Node, column, in_order, parameter, substitute
from curvewise.models.formula.program import Program
from curvewise.models.formula.tape import Tape, compile_tape
from curvewise.models.polynomial import Polynomial

# Exact arithmetic on higher powers would be slow.
_MOST_DEGREE = 40
# On fewer rows, compiling the reconditioned formula takes longer than it saves.
_WORTH_A_TAPE = 10_000


class Block(NamedTuple):
    """The `factor` times polynomials of degree 0, 1, ..., one for each of the `params`.

    Column k of `powers` holds the exact coefficients of the k-th. If it is None they are 1, x, x²,
    ..., over `divisors` that are powers of two and so cost no digits.
    """

    factor: Node
    params: list[int]
    powers: Any = None
    divisors: Any = None


class Layout:
    """The columns of a linear program in blocks, with the constant first, and its `known` term."""

    def __init__(self, program: Program) -> None:
        self.program, self.blocks = program, _blocks(program)
        self.known = substitute(program.root, {parameter(name): ZERO for name in program.names})
        sizes = [len(block.params) for block in self.blocks]
        ends = list(accumulate(sizes, initial=0))
        self.places = [slice(*ends[i : i + 2]) for i in range(len(sizes))]
        self.order = np.concatenate([block.params for block in self.blocks])
        self.param_places = self.order.argsort() if (np.diff(self.order) < 0).any() else None
        self.polynomial = Polynomial(max(sizes) - 1)
        self.has_constant = self.blocks[0].factor is ONE
        self.is_one_block = self.has_constant and len(sizes) == 1

    @cached_property
    def tape(self) -> Tape:
        """The known term, and then the factors."""
        roots = [self.known, *(block.factor for block in self.blocks)]
        return compile_tape(roots, (), self.program.columns)

    def evaluate(self, x: Array, with_factors: bool = True) -> Array:
        return self.tape.evaluate(x, np.empty((1, 0)), 1 + with_factors * len(self.blocks))[0]


_layout_of = lru_cache(maxsize=256)(Layout)


class LinearFormula(Basis):
    """The bound formula `written`, in coefficients that suit the range of x. Made by its `bind`."""

    is_bound = True
    written: Any = None

    def __init__(self, written: Any, span: tuple[float, float]) -> None:
        self.written, self.names, self.origin = written, written.names, written.origin
        self._layout = layout = _layout_of(written.program)
        self.has_constant, self.param_places = layout.has_constant, layout.param_places
        self._chebyshev = layout.polynomial.over(span)
        self.span = self._chebyshev.span
        first = layout.blocks[0]
        is_plain = layout.is_one_block and first.powers is first.divisors is None
        self.is_polynomial = is_plain and layout.known is ZERO and written.program.columns == 1
        self.conversion = self._chebyshev.conversion if is_plain else self._joint_conversion()

    @classmethod
    def of(cls, written: Any, rows: Source) -> "LinearFormula":
        has_powers = _layout_of(written.program).polynomial.degree
        return cls(written, rows.x_range if has_powers else (-1.0, 1.0))

    def bind(self, rows: Source) -> "LinearFormula":
        return self.written.bind(rows)

    def checked(self, rows: Source, params: Array) -> Model:
        other = self.written.checked(rows, params)
        return self if other is self.written else other

    def frozen(self, rows: Source, params: Array) -> Model:
        other = self.written.frozen(rows, params)
        return self if other is self.written else self.having(written=other)

    def fill(self, block: Array, x: Array) -> None:
        if self.is_polynomial:
            self._chebyshev.fill(block, x)
            return
        layout, series = self._layout, np.ones((1, 1))
        if self._chebyshev.degree:
            series = self._chebyshev.jacobian(x)
        for place, factor in zip(layout.places, layout.evaluate(x)[1:], strict=True):
            np.multiply(series[: place.stop - place.start], factor, out=block[place])

    def fill_exactly(self, columns: Array, x: Array) -> None:
        if self._layout.is_one_block and x.ndim == 1:
            self._chebyshev.fill_exactly(columns, x)
        else:
            super().fill_exactly(columns, x)

    def evaluate(self, x: Array, coefficients: Array) -> Array:
        if self.is_polynomial:
            return self._chebyshev.evaluate(x, coefficients)
        return super().evaluate(x, coefficients) + self._layout.evaluate(x, False)[0]

    def param_columns(self, x: Array) -> Array:
        return self.written.param_columns(x)

    def less_known(self, x: Array, y: Array) -> Array:
        return y if self._layout.known is ZERO else y - self._layout.evaluate(x, False)[0]

    def gram_part(self, coefficients: Array, rows: Rows) -> Array:
        if self.is_polynomial:
            return self._chebyshev.gram_part(coefficients, rows)
        if rows.n > _WORTH_A_TAPE:
            return self.in_coefficients.gram_part(coefficients, rows)
        return super().gram_part(coefficients, rows)

    @property
    def gram_rows(self) -> int:
        return self._chebyshev.gram_rows if self.is_polynomial else self.block_rows

    def own_penalty(self, spreads: Array) -> Array:
        """Higher orders are expected to be smaller, as for a `Polynomial`."""
        orders = np.concatenate([np.arange(len(block.params)) for block in self._layout.blocks])
        return np.diag(spreads * np.maximum(orders, 1)[self.constants :])

    @property
    def trend(self) -> Polynomial | None:
        degree = self._layout.places[0].stop - 1
        return Polynomial(degree).over(self.span) if self.has_constant and degree else None

    @property
    def columns(self) -> int:
        return self.written.program.columns

    @property
    def is_movable(self) -> bool:  # type: ignore[override]
        return self._layout.is_one_block and self._layout.known is ZERO

    @property
    def is_total(self) -> bool:  # type: ignore[override]
        return self.is_movable

    def change_from(self, old: Any, shift: float, at_one_point: bool) -> Array | None:
        super().change_from(old, shift, at_one_point)
        if (own := self._chebyshev.change_from(old._chebyshev, shift, at_one_point)) is None:
            return None
        change = np.zeros((self.size, self.size))
        for place in self._layout.places:
            change[place, place] = own[: place.stop - place.start, : place.stop - place.start]
        return change

    @cached_property
    def in_coefficients(self) -> Any:
        """The same curve as a plain formula, in which the j-th name is the j-th coefficient."""
        t = (column(0) - self._chebyshev.centre) * self._chebyshev.scale
        series = [ONE, t]
        for _ in range(self._chebyshev.degree - 1):
            series.append(2 * t * series[-1] - series[-2])
        root = self._layout.known
        for block, place in zip(self._layout.blocks, self._layout.places, strict=True):
            for name, term in zip(self.names[place], series, strict=False):
                root += parameter(name) * (block.factor * term)
        return self.written._with_graph(root)

    @property
    def program(self) -> Program:
        """That of `in_coefficients`."""
        return self.in_coefficients.program

    @property
    def text(self) -> str:
        return self.written.text

    def slope(self, index: int = 0) -> Model:
        """The derivative with respect to a column of x, as a curve with the same coefficients."""
        return self.in_coefficients.slope(index)

    def is_like(self, bound: Model) -> bool:
        return self.written.is_like(bound)

    def _joint_conversion(self) -> Array:
        joint, chebyshev = np.zeros((2, self.size, self.size)), self._chebyshev
        assert chebyshev.conversion is not None
        for block, place in zip(self._layout.blocks, self._layout.places, strict=True):
            size = len(block.params)
            if block.powers is None:
                joint[:, place, place] = chebyshev.conversion[:, :size, :size]
                joint[:, place, place] *= 1 if block.divisors is None else block.divisors[:, None]
            else:
                joint[:, place, place] = _conversion(block.powers, chebyshev)
        return joint

    @property
    def is_complex(self) -> bool:  # type: ignore[override]
        return bool(self.written.is_complex)

    def graph(self) -> Node:
        return self.written.graph()

    @property
    def peaks(self) -> Any:
        return self.written.peaks

    def components(self, x: Array, params: Array) -> dict[str, Array]:
        return self.written.components(x, params)

    def __reduce__(self) -> tuple[Any, ...]:
        return LinearFormula, (self.written, self.span)

    def __str__(self) -> str:
        return str(self.written)

    def __repr__(self) -> str:
        return repr(self.written)


def _conversion(powers: Any, chebyshev: Polynomial) -> Array:
    """The high and low parts of the matrix whose column k gives T_k in the columns of `powers`.

    It is exact, since a formula in x - x0 cancels many digits once it is multiplied out.
    """
    size, scale = len(powers), Fraction(chebyshev.scale)
    t = _series(-Fraction(chebyshev.centre) * scale, scale)
    series = [_series(1), t]
    for _ in range(size - 2):
        series.append(polysub(polymul(2 * t, series[-1]), series[-2]))
    exact = _as_columns(series[:size])
    for j in reversed(range(size)):
        exact[j] = (exact[j] - powers[j, j + 1 :] @ exact[j + 1 :]) / powers[j, j]
    try:
        high = exact.astype(float)
    except OverflowError:
        return np.full((2, size, size), math.inf)
    return np.array([high, exact - np.frompyfunc(Fraction, 1, 1)(high)], float)


def _blocks(program: Program) -> list[Block]:
    """Columns with one factor form a block for as long as their degrees rise by one."""
    families: dict[Node, list[tuple[int, Any]]] = defaultdict(list)
    for j, (factor, series) in enumerate(_factorised(program)):
        families[factor].append((j, series))
    blocks = []
    for factor, family in families.items():
        # A power of x that they all have belongs to the factor.
        common = min(int(np.argmax(series != 0)) for _, series in family)
        chosen: dict[int, Any] = {}
        for j, series in sorted(family, key=lambda member: len(member[1])):
            if len(series) - common == len(chosen) + 1 and series.any():
                chosen[j] = series[common:]
        if len(chosen) > 1 or (chosen and factor is ONE and not common):
            powers = _as_columns(list(chosen.values()))
            blocks.append(_block(factor * column(0) ** common, list(chosen), powers))
    used = {j for block in blocks for j in block.params}
    blocks += [Block(slope, [j]) for j, slope in enumerate(program.slopes) if j not in used]
    return sorted(blocks, key=lambda b: (b.factor is not ONE, -len(b.params), b.params[0]))


def _block(factor: Node, params: list[int], powers: Any) -> Block:
    scales = powers.diagonal()
    sizes = [abs(scale.numerator * scale.denominator) for scale in scales]
    if np.triu(powers, 1).any() or any(size.bit_count() != 1 or size > 2**100 for size in sizes):
        return Block(factor, params, powers)
    return Block(factor, params, None, None if (scales == 1).all() else 1 / scales.astype(float))


def _factorised(program: Program) -> list[tuple[Node, Any]]:
    """Each column as a factor times a polynomial in x, given by its exact coefficients."""
    found: dict[Node, tuple[Node, Any]] = {}
    for node in in_order(program.slopes):
        factor, series = node, _series(1)
        factors = [found[operand][0] for operand in node.operands]
        each = [found[operand][1] for operand in node.operands]
        if node.operation == "number" and math.isfinite(node.value):
            factor, series = ONE, _series(node.value)
        elif node.operation == "column" and program.columns == 1:
            factor, series = ONE, _series(0, 1)
        elif node.operation == "neg":
            factor, series = factors[0], -each[0]
        elif node.operation in ("add", "sub") and factors[0] is factors[1]:
            factor, series = factors[0], (polyadd if node.operation == "add" else polysub)(*each)
        elif node.operation == "mul" and len(each[0]) + len(each[1]) - 2 <= _MOST_DEGREE:
            factor, series = factors[0] * factors[1], polymul(*each)
        elif node.operation == "div":
            is_number = factors[1] is ONE and len(each[1]) == 1 and each[1][0]
            factor = factors[0] if is_number else factors[0] / node.operands[1]
            series = each[0] / each[1][0] if is_number else each[0]
        elif node.operation == "pow" and factors[0] is ONE:
            power = node.operands[1].value if node.operands[1].operation == "number" else 0
            if power in range(1, _MOST_DEGREE // max(len(each[0]) - 1, 1) + 1) and len(each[0]) > 1:
                factor, series = ONE, reduce(polymul, [each[0]] * int(power))
        found[node] = factor, series
    return [found[slope] for slope in program.slopes]


def _series(*coefficients: Any) -> Any:
    return np.array([Fraction(value) for value in coefficients], object)


def _as_columns(series: list[Any]) -> Any:
    """The upper triangle whose column k holds the coefficients of a polynomial of degree k."""
    matrix = np.full((len(series), len(series)), Fraction(0), object)
    for k, each in enumerate(series):
        matrix[: k + 1, k] = each
    return matrix
