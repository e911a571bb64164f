"""Sums of any models: f(x) = f1(x) + f2(x) + ...

If every term has a graph, the sum is one formula, and is compiled and searched like any other.
Otherwise each term computes for itself. Either way, linear parameters are solved for by variable
projection (Golub and Pereyra, 1973, SIAM J. Numer. Anal. 10, 413).
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from curvewise.data.source import Source, plain_variables
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.models.base import ByColumns, Model, Terms
from curvewise.models.formula.graph import ZERO, Node, parameter, substitute
from curvewise.models.formula.linear import LinearFormula
from curvewise.models.formula.model import MAX_PARAMETERS, Formula
from curvewise.models.formula.program import program_of
from curvewise.models.formula.structure import structure_like
from curvewise.models.structure import Structure

# Powers of x may cancel this much before they are written about the middle of the data.
_MOST_CANCELLATION = 1e6


class ModelSum(Terms):
    """Terms that are all models. `places[i][j]` is the position of term i's parameter j.

    A constant that another term already has is held at zero, and its place is -1.
    """

    places: list[NDArray[np.intp]]

    def bind(self, rows: Source) -> Model:
        terms = [term.bind(rows) for term in self.terms]
        return sum_of([_conditioned(term, rows) for term in terms], rows)

    def checked(self, rows: Source, params: Array) -> Model:
        terms = [term.checked(rows, own) for term, own in self._with_params(params)]
        return self if tuple(terms) == self.terms else sum_of(terms, rows)

    def frozen(self, rows: Source, params: Array) -> Model:
        terms = [term.frozen(rows, own) for term, own in self._with_params(params)]
        return self if tuple(terms) == self.terms else sum_of(terms, rows)

    def components(self, x: Array, params: Array) -> dict[str, Array]:
        curves: dict[str, Array] = {}
        for position, (term, own) in enumerate(self._with_params(params), 1):
            name = str(term) if str(term) not in curves else f"{term} (term {position})"
            curves[name] = in_params(term).evaluate(x, own)
        return curves

    @property
    def peaks(self) -> Any:
        pairs = zip(self.terms, self.places, strict=True)
        return [(peaks, place[own]) for term, place in pairs for peaks, own in term.peaks]

    @property
    def lacks_count(self) -> bool:
        return any(term.lacks_count for term in self.terms)

    @property
    def domain(self) -> dict[str, tuple[float, float]]:
        return {
            self.names[place[term.names.index(name)]]: limits
            for term, place in zip(self.terms, self.places, strict=True)
            for name, limits in term.domain.items()
        }

    def own_penalties(self, spreads: Array) -> list[tuple[Array, int]]:
        """Beside a nonlinear term, only splines are smoothed."""
        if self.is_linear:
            return super().own_penalties(spreads)
        pairs = zip(self.terms, self.places, strict=True)
        return [(t.own_penalty(spreads[at]), int(at[-1]) + 1) for t, at in pairs if t.is_banded]

    def _with_params(self, params: Array) -> Iterator[tuple[Model, Array]]:
        padded = np.append(params, 0.0)
        return zip(self.terms, (padded[place] for place in self.places), strict=True)

    def is_like(self, bound: Model) -> bool:
        others = bound.written.summands
        return len(others) == len(self.terms) and all(
            term.is_like(other) for term, other in zip(self.terms, others, strict=True)
        )


class FormulaSum(ModelSum, Formula):
    """A bound sum whose terms all have graphs."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _compiled, (self.terms, self.variables, self.origin)


class CalledSum(ModelSum, ByColumns):
    """A bound sum that asks each term for its values."""

    is_bound = True

    def __init__(self, *terms: Model) -> None:
        super().__init__(*terms)
        self.names, self.places = _joint_names(terms)
        self.origin = terms[0].origin
        self.is_linear = all(term.is_linear for term in terms)
        self.is_pointwise = all(term.is_pointwise for term in terms)
        self.needs_all_x = any(term.needs_all_x for term in terms)
        self.is_complex = any(term.is_complex for term in terms)
        self.jacobian_error = max(term.jacobian_error for term in terms)

    @cached_property
    def _computing(self) -> list[Model]:
        return [in_params(term) for term in self.terms]

    def value_and_columns(self, x: Array, coefficients: Array, columns: Any) -> Array:
        block, padded = np.zeros((len(columns) + 1, len(x))), np.append(coefficients, 0.0)
        lines = {int(j): line for line, j in enumerate(columns, 1)}
        for term, place in zip(self._computing, self.places, strict=True):
            own = {j: lines[joint] for j, joint in enumerate(place.tolist()) if joint in lines}
            part = term.value_and_columns(x, padded[place], list(own))
            for line, values in zip([0, *own.values()], part, strict=True):
                block[line] += values
        return block

    def sketch(self) -> Node | None:
        # If every term has a graph, the sum was too long to be one.
        if all(term.graph() for term in self.terms):
            return None
        sketches = [term.sketch() for term in self.terms]
        return _added(sketches, self.terms) if all(sketches) else None

    @cached_property
    def structure(self) -> Structure:
        return structure_like(self.sketch(), self.names)

    @property
    def block_rows(self) -> int:
        return 1 << 40 if self.needs_all_x or not self.is_pointwise else super().block_rows

    def having(self, **changes: Any) -> Self:
        if "grid" in changes:  # The terms hold the grids.
            return type(self)(*(term.having(**changes) for term in self.terms))
        return super().having(**changes)

    def __reduce__(self) -> tuple[Any, ...]:
        return CalledSum, self.terms


def sum_of(bound: list[Model], rows: Source) -> Model:
    """The sum of models that are bound to these rows."""
    terms = tuple(term.written for model in bound for term in model.written.summands)
    if any(term.is_additive for term in terms):
        raise InputError("Additive() is a whole model. To add a term, give x another column.")
    called = CalledSum(*terms)
    if called.size > MAX_PARAMETERS or any(term.graph() is None for term in terms):
        if rows.is_complex and not all(term.is_complex for term in terms):
            raise InputError("A real term cannot be added to this complex one. Write one function.")
        return called
    variables = rows.labels.x or plain_variables(rows.columns - rows.is_complex)
    formula = _compiled(terms, variables, rows.origin)
    return LinearFormula.of(formula, rows) if formula.is_linear else formula


def _compiled(terms: tuple[Model, ...], variables: tuple[str, ...], origin: Any) -> FormulaSum:
    total = FormulaSum(*terms)
    names, total.places = _joint_names(terms)
    root = _added([term.graph() for term in terms], terms)
    total.variables, total.is_short, total.origin = variables, False, origin
    total._adopt(program_of(root, names, len(variables)))
    return total


def _added(graphs: list[Node], terms: tuple[Model, ...]) -> Node:
    """The sum of a graph for each term, in the joint names."""
    names, places = _joint_names(terms)
    root, nodes = ZERO, [*map(parameter, names), ZERO]
    for graph, term, place in zip(graphs, terms, places, strict=True):
        pairs = zip(map(parameter, term.names), place, strict=True)
        renamed = {old: nodes[j] for old, j in pairs if nodes[j] is not old}
        root += substitute(graph, renamed) if renamed else graph
    return root


def _conditioned(term: Model, rows: Source) -> Model:
    """A polynomial far from x = 0 becomes d0 + d1 (x - x0) + ..., with a round x0 in the data."""
    low, high = rows.x_range
    if not (term.is_polynomial and term.written is term and term.size > 1 and low < high):
        return term
    middle = (low + high) / 2
    if 4 * abs(middle) / (high - low) < _MOST_CANCELLATION ** (1 / (term.size - 1)):
        return term
    offset = f"(x - {round(middle, 1 - math.floor(math.log10(high - low)))!r})".replace("- -", "+ ")
    powers = (f"d{power}*{offset}**{power}" for power in range(2, term.size))
    formula = Formula(" + ".join(["d0", f"d1*{offset}", *powers]), plain_variables(1))
    return formula.having(shares_names=False, origin=rows.origin)


def in_params(term: Model) -> Model:
    """The same curve, with its parameters as its coefficients."""
    if term.conversion is None:
        return term
    graph: Node = term.graph()
    return Formula.of_graph(graph, plain_variables(getattr(term, "columns", 1)), term.names)


def _joint_names(terms: tuple[Model, ...]) -> tuple[tuple[str, ...], list[NDArray[np.intp]]]:
    """Formulas share the names that they have in common. Other names that clash get a suffix."""
    written = {name for term in terms if term.shares_names for name in term.names}
    has_constant = any(term.shares_names and term.constant_params.any() for term in terms)
    names: dict[str, int] = {}
    places = []
    for position, term in enumerate(terms, 1):
        # A formula with no name of its own would add nothing that the data could tell apart.
        shares = term.shares_names and not names.keys() >= set(term.names)
        is_spare = term.constant_params & (has_constant and not shares)
        has_constant |= bool(term.constant_params.any())
        own = [name for name, spare in zip(term.names, is_spare, strict=True) if not spare]
        suffix = ""
        while not shares and not (written | names.keys()).isdisjoint(n + suffix for n in own):
            suffix += f"_{position}"
        index = {name: names.setdefault(name + suffix, len(names)) for name in own}
        places.append(np.array([index.get(name, -1) for name in term.names], np.intp))
    return tuple(names), places
