"""Parameters that are formulas of others, as in `fixed={"s2": "s1", "m2": "m1 + 3.67"}`."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any, Self

import numpy as np

from curvewise.data.source import Source
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.models.base import Model, not_a_parameter
from curvewise.models.formula.expression import Expression
from curvewise.models.formula.graph import Node, parameter, substitute
from curvewise.models.formula.program import program_of
from curvewise.models.formula.structure import structure_like, structure_of
from curvewise.models.structure import Structure
from curvewise.models.sums import in_params


class Tied(Model):
    """The bound model `untied`, in which each name in `formulas` follows the other parameters.

    A tied parameter keeps its place, but the curve ignores the number there. A fit holds it, as it
    does a fixed one, and `with_ties` fills it in at the end.
    """

    is_bound = True
    untied: Any = None

    def __init__(self, untied: Model, formulas: Mapping[str, str]) -> None:
        self.untied, self.formulas = untied.written, formulas
        self._curve, self.names = in_params(self.untied), untied.names
        for name in ("origin", "is_pointwise", "needs_all_x", "jacobian_error", "has_responses"):
            setattr(self, name, getattr(untied, name))
        self.is_complex, self.precision = untied.is_complex, untied.precision
        self.ties = _resolved(formulas, self.names)
        self._expressions = {
            self.names.index(name): Expression(node, self.names) for name, node in self.ties.items()
        }
        if (root := untied.graph()) is not None:
            self.program = program_of(self._tie(root), self.names, self._columns)
            self.is_linear = self.program.is_linear

    @property
    def _columns(self) -> int:
        program = self._curve.program
        return program.columns - self.is_complex if program else getattr(self._curve, "columns", 1)

    def bind(self, rows: Source) -> Model:
        return Tied(self.untied.bind(rows), self.formulas)

    def checked(self, rows: Source, params: Array) -> Model:
        other = self.untied.checked(rows, self._filled(params)[0])
        return self if other is self.untied else Tied(other, self.formulas)

    def frozen(self, rows: Source, params: Array) -> Model:
        other = self.untied.frozen(rows, params)
        return self if other is self.untied else Tied(other, self.formulas)

    def having(self, **changes: Any) -> Self:
        if "grid" in changes:
            return type(self)(self.untied.having(**changes), self.formulas)
        return super().having(**changes)

    def _filled(self, point: Array) -> tuple[Array, Array]:
        """All the parameters, and their derivatives in the point."""
        params, chain = point.copy(), np.eye(self.size)
        for index, expression in self._expressions.items():
            params[index], chain[index] = expression.value_and_gradient(point)
        return params, chain

    def value_and_columns(self, x: Array, coefficients: Array, columns: Any) -> Array:
        params, chain = self._filled(coefficients)
        moved = np.flatnonzero((chain := chain[:, list(columns)]).any(axis=1))
        block = self._curve.value_and_columns(x, params, moved)
        return np.vstack([block[:1], chain[moved].T @ block[1:]])

    def evaluate(self, x: Array, coefficients: Array) -> Array:
        return self._curve.evaluate(x, self._filled(coefficients)[0])

    def jacobian(self, x: Array, coefficients: Array) -> Array:
        params, chain = self._filled(coefficients)
        return chain.T @ self._curve.jacobian(x, params)

    def components(self, x: Array, params: Array) -> dict[str, Array]:
        return self.untied.components(x, params)

    @property
    def peaks(self) -> Any:
        return self.untied.peaks

    @property
    def domain(self) -> dict[str, tuple[float, float]]:
        return self.untied.domain

    @property
    def structure(self) -> Structure:
        if self.program:
            return structure_of(self.program)
        if (own := self.untied.structure.trajectory) is None:
            sketch = self.untied.structure.sketch
            return structure_like(sketch and self._tie(sketch.written), self.names)
        is_tied = np.isin(self.names, list(self.ties))

        def guesses(rows: Source, given: Array, rng: Any) -> Array:
            return own.guesses(rows, np.where(is_tied, np.nan, given), rng)

        rough = self.having(_curve=own.rough)
        return Structure(trajectory=own._replace(guesses=guesses, rough=rough))

    def _tie(self, root: Node) -> Node:
        return substitute(root, {parameter(name): node for name, node in self.ties.items()})

    @property
    def block_rows(self) -> int:
        return self._curve.block_rows

    def is_like(self, bound: Model) -> bool:
        return self.untied.is_like(bound.untied) and self.ties == bound.ties

    def __reduce__(self) -> tuple[Any, ...]:
        return Tied, (self.untied, self.formulas)

    def __str__(self) -> str:
        return str(self.untied)

    def __repr__(self) -> str:
        return repr(self.untied)


def _resolved(formulas: Mapping[str, str], names: tuple[str, ...]) -> dict[str, Node]:
    """Each tie as a formula of parameters that are not tied themselves."""
    for name in formulas.keys() - set(names):
        raise not_a_parameter("fixed", name, names)
    nodes = {name: Expression(text, names).root for name, text in formulas.items()}
    try:
        order = [*TopologicalSorter({name: nodes[name].names for name in nodes}).static_order()]
    except CycleError as error:
        circle = " to ".join(error.args[1])
        raise InputError(f"fixed ties {circle}, in a circle. Leave one of them free.") from None
    for name in filter(nodes.__contains__, order):
        nodes[name] = substitute(nodes[name], {parameter(other): nodes[other] for other in nodes})
    return nodes
