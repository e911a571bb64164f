"""A formula as a model."""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache, partial
from operator import add
from typing import Any

import numpy as np

from curvewise.data.rows import Rows
from curvewise.data.source import Source, plain_variables
from curvewise.errors import InputError, suggest
from curvewise.kernels import formula_fits as curves
from curvewise.kernels.arrays import Array
from curvewise.kernels.linearising import LEAST_PIVOT, factorise
from curvewise.linalg.triangle import Triangle
from curvewise.models.base import Model
from curvewise.models.formula.functions import derivative
from curvewise.models.formula.graph import ONE, Node, column, parameter, terms_of
from curvewise.models.formula.laws import LAWS
from curvewise.models.formula.linear import LinearFormula
from curvewise.models.formula.parsing import TAKE_A_PART, parse
from curvewise.models.formula.program import Program, program_of
from curvewise.models.formula.structure import structure_of
from curvewise.models.formula.tape import most_rows
from curvewise.models.formula.writing import to_text
from curvewise.models.structure import Structure

MAX_PARAMETERS = 200

_MODELS = (*LAWS, "auto", "linear", "poly:3", "splines:20")
_CONSTANT = (
    r".{1,3}|.*\d|.*(max|min|mean|bar|avg|inf)|[^_]{1,2}_.*|(const|base|back|amp).*|level|offset"
    r"|intercept|value|rate|height|average|alpha|beta|gamma|delta|epsilon|theta|kappa|lambda|sigma"
    r"|omega"
)


class Formula(Model):
    """A curve written as text. `fit` takes the text itself; this class adds `+` and an order.

    Parameters
    ----------
    text : str
        A formula such as "a*exp(-x/tau)", or the short name of one, such as "decay".
    variables : list of str, optional
        The names of the columns of x, which the formula may also call x, or x1, x2, ...
    parameters : list of str, optional
        Their order, which is otherwise that of appearance.

    Examples
    --------
    >>> model = cw.Formula("a*t**b", variables=["t"], parameters=["b", "a"])
    >>> cw.fit([1, 2, 3, 4], [3, 12, 27, 48], model).params.round(3)
    array([2., 3.])
    """

    program: Program

    def __init__(
        self,
        text: str,
        variables: Sequence[str] | None = None,
        parameters: Sequence[str] | None = None,
    ) -> None:
        self.is_short = text.strip().lower() in LAWS
        self.text = LAWS[text.strip().lower()].formula if self.is_short else text.strip()
        self.shares_names = not self.is_short
        self.variables = None if variables is None else tuple(variables)
        self.parameters = None if parameters is None else tuple(parameters)
        if self.variables is not None:
            self._adopt(_read(self.text, self.variables, self.parameters))

    @classmethod
    def of_graph(cls, root: Node, variables: tuple[str, ...], names: tuple[str, ...]) -> "Formula":
        formula = cls.__new__(cls)
        formula.variables, formula.is_short = variables, False
        formula._adopt(program_of(root, names, len(variables)))
        return formula

    def _adopt(self, program: Program) -> None:
        self.program, self.is_bound = program, True
        self.names = self.parameters = program.names
        self.is_complex = program.written.is_complex

    @cached_property
    def text(self) -> str:
        """The formula. One made from a graph is written out when that is first asked for."""
        names = self.variables or ()
        plain = plain_variables(len(names))
        shown = [a if a.isidentifier() else b for a, b in zip(names, plain, strict=True)]
        return to_text(self.program.written, shown, self.names)

    def bind(self, rows: Source) -> Any:
        bound = self.with_variables(rows)
        return LinearFormula.of(bound, rows) if bound.is_linear else bound

    def with_variables(self, rows: Source) -> "Formula":
        """Bound, with its parameters as its coefficients even if it is linear."""
        columns = rows.columns - rows.is_complex
        if self.variables is None:
            labels = () if self.is_short else rows.labels.x
            variables = labels or plain_variables(columns)
            bound = _bound(self.text, variables, self.parameters, self.shares_names)
        elif len(self.variables) == columns:
            bound = self
        else:
            raise InputError(f"{self} takes {len(self.variables)} column(s) of x, not {columns}.")
        if bound.is_complex and not rows.is_complex:
            raise InputError(
                f"The model {self.text!r:.80} is complex, but y is real. {TAKE_A_PART} Or give a "
                "complex y, or the names of the columns with its real and imaginary parts."
            )
        return bound if rows.origin is bound.origin else bound.having(origin=rows.origin)

    def evaluate(self, x: Array, coefficients: Array) -> Array:
        return self.program.tape.evaluate(x, coefficients[None], 1)[0, 0]

    def jacobian(self, x: Array, coefficients: Array) -> Array:
        return self._block_of(x, coefficients, self.size + 1)[1:]

    def _block_of(self, x: Array, coefficients: Array, count: int) -> Array:
        block = self.program.tape.evaluate(x, coefficients[None], count)[0]
        if not (is_finite := np.isfinite(block)).all():
            # A finite curve with an infinite derivative has saturated or has a cusp: use zero.
            block[is_finite[0] & ~is_finite] = 0
        return block

    def value_and_columns(self, x: Array, coefficients: Array, columns: Any) -> Array:
        lines = [0, *(j + 1 for j in columns)]
        return self._block_of(x, coefficients, max(lines) + 1).take(lines, 0)

    def linearise(self, rows: Source, coefficients: Array) -> Triangle:
        # The Gram matrix is faster than QR. Only that of all the rows need be well conditioned.
        if rows.n > self.block_rows and rows.in_memory:
            work = partial(self._reduce, curves.ONLY_MULTIPLY, coefficients)
            matrix = rows.fold(work, add, most_rows(self.size)) / (rows.sigma or 1.0) ** 2
            if factorise(matrix, np.empty(self.size), LEAST_PIVOT):
                return Triangle(matrix, rows.n)
        return super().linearise(rows, coefficients)

    def gram_part(self, coefficients: Array, rows: Rows) -> Array:
        return np.triu(self._reduce(curves.ONLY_MULTIPLY, coefficients, rows))

    def reduce_part(self, coefficients: Array, rows: Rows) -> Triangle:
        return Triangle(self._reduce(curves.ONLY_LINEARISE, coefficients, rows), rows.n)

    def _reduce(self, how: int, coefficients: Array, rows: Rows) -> Array:
        return self.program.tape.reduce((rows.x, rows.y, rows.sigmas), coefficients, how)[0]

    @property
    def structure(self) -> Structure:
        return structure_of(self.program)

    @property
    def block_rows(self) -> int:
        return max((1 << 17) // (self.size + 1), 1 << 12)

    @cached_property
    def is_linear(self) -> bool:  # type: ignore[override]
        return self.program.is_linear

    @property
    def has_constant(self) -> bool:  # type: ignore[override]
        return self.is_linear and self.program.slopes[0] is ONE

    @property
    def constant_params(self) -> Any:
        return np.array([slope is ONE for slope in self.program.slopes])

    def slope(self, index: int = 0) -> "Formula":
        """The derivative with respect to a column of x, as a curve with the same parameters."""
        return self._with_graph(derivative(self.program.root, column(index)))

    def components(self, x: Array, params: Array) -> dict[str, Array]:
        terms = (self._with_graph(t if sign > 0 else -t) for sign, t in terms_of(self.program.root))
        return {term.text: term.evaluate(x, params) for term in terms}

    def _with_graph(self, root: Node) -> "Formula":
        variables = (*(self.variables or ()), *["_part"] * self.is_complex)
        return Formula.of_graph(root, variables, self.names).having(origin=self.origin)

    def is_like(self, bound: Model) -> bool:
        if not isinstance(bound := bound.written, Formula):
            return False
        if not self.is_bound:
            return self.text.split() == bound.text.split()
        return self.program.root is bound.program.root and self.names == bound.names

    def __reduce__(self) -> tuple[Any, ...]:
        state = {name: getattr(self, name) for name in ("origin", "is_short", "shares_names")}
        return Formula, (self.text, self.variables, self.parameters), state

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Formula({self.text!r})"


def as_curve(rows: Rows) -> tuple[Array, Array, Array]:
    """x, y and the sigmas of each row, as the kernels take one curve among many."""
    return rows.x.ravel().reshape(1, rows.n, -1), rows.y.ravel()[None], rows.sigmas.ravel()[None]


@lru_cache(maxsize=256)
def _bound(
    text: str, variables: tuple[str, ...], parameters: tuple[str, ...] | None, shares_names: bool
) -> Formula:
    formula = Formula(text, variables, parameters).having(shares_names=shares_names)
    root, names = formula.program.written, formula.names
    usable = dict.fromkeys((*plain_variables(len(variables)), *variables))
    listed = ", ".join(name for name in usable if name)
    if not names:
        raise InputError(f"The formula {text!r:.80} has no parameter to fit.")
    if text == LAWS["gaussian2d"].formula and len(variables) != 2:
        raise InputError("gaussian2d needs two columns of x, as in fit((xx, yy), image, ...).")
    if len(variables) > 1 and "x" in names:
        raise InputError(f"x has {len(variables)} columns. In the formula, call them {listed}.")
    # A lone constant has a short name, or says what it is. Any other word is a mistyped model.
    if root.operation == "parameter" and not re.fullmatch(_CONSTANT, names[0], re.IGNORECASE):
        raise InputError(
            f"There is no model called {text!r:.80}. {suggest(text.lower(), _MODELS)} "
            'For a constant, write "c".'
        )
    if not root.varies and root.operation != "parameter":
        raise InputError(
            f"The formula {text!r:.80} has no variable: all of {', '.join(names):.80} are "
            f"parameters. Write the variable as {listed}."
        )
    return formula


def _read(text: str, variables: tuple[str, ...], parameters: tuple[str, ...] | None) -> Program:
    known = {name: column(i) for i, name in enumerate(plain_variables(len(variables)))}
    known |= {name: column(i) for i, name in enumerate(variables)}
    known |= {name: parameter(name) for name in parameters or ()}
    root, names = parse(text, known, closed=parameters is not None, keeps_complex=True)
    names = names if parameters is None else parameters
    if len(names) > MAX_PARAMETERS:
        raise InputError(f"The formula has {len(names)} parameters; the limit is {MAX_PARAMETERS}.")
    return program_of(root, names, len(variables))
