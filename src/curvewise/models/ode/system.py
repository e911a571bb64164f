"""The graphs of y' = f(x, y; p), y(x0) and the observed g(x, y; p), and their solution.

The curve's Jacobian is dg/dp + (dg/dy) S, with the sensitivities S from `kernels/radau.py`.
"""

from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from curvewise.errors import InputError
from curvewise.kernels import radau
from curvewise.kernels.arrays import Array
from curvewise.models.formula.functions import derivative
from curvewise.models.formula.graph import (
    ZERO,
    Node,
    apply,
    column,
    in_order,
    parameter,
    substitute,
)
from curvewise.models.formula.parsing import parse
from curvewise.models.formula.tape import Tape, compile_tape

Texts = tuple[tuple[str, str], ...]
_TIME = column(0)


class Control(NamedTuple):
    """A typical distance from x0, the relative error of a step, and the most steps in that span."""

    span: float = 1.0
    tolerance: float = 1e-8
    attempts: int = 20_000


class System:
    """Column 0 of its graphs is x, and the states follow. Get one from `system_of`."""

    def __init__(self, equations: Texts, initial: Texts, observed: Texts, variable: str) -> None:
        self.states = [column(i + 1) for i in range(len(equations))]
        known = dict.fromkeys(("x", "t", variable), _TIME)
        known |= {name: state for (name, _), state in zip(equations, self.states, strict=True)}
        self._arguments = equations, initial, observed, variable
        names: dict[str, None] = {}

        def read(texts: Texts, subject: str) -> list[Node]:
            roots = []
            for name, text in texts:
                try:
                    root, own = parse(text, known)
                except InputError as error:
                    raise InputError(f"In the {subject} {name}: {error}") from None
                names.update(dict.fromkeys(own))
                roots.append(root)
            return roots

        self.rates = read(equations, "equation for")
        self.initial = read(initial, "initial value of")
        self.observed = read(observed, "observed")
        self.names = tuple(names)
        for (name, text), root in zip(initial, self.initial, strict=True):
            if root.varies:
                raise InputError(
                    f"The initial value of {name} must be a number or a formula of parameters, "
                    f'but {text!r:.60} names x or a state. Give it a name of its own: "{name}0".'
                )
        parameters, columns = list(map(parameter, self.names)), len(self.states) + 1
        rates = list(map(_with_real_powers, self.rates))
        roots = rates + [derivative(rate, state) for rate in rates for state in self.states]
        roots += [derivative(rate, p) for p in parameters for rate in rates] + self.initial
        roots += [derivative(value, p) for p in parameters for value in self.initial]
        self._tape = compile_tape(roots, self.names, columns)
        curve = self.observed[-1]
        for code, root in reversed(list(enumerate(self.observed[:-1]))):
            curve = apply("where", apply("at_most", column(columns), code), root, curve)
        roots = [curve, *(derivative(curve, leaf) for leaf in self.states + parameters)]
        self._observer = compile_tape(roots, self.names, columns + 1)
        self._picks = None
        if set(self.observed) <= set(self.states):
            self._picks = np.array(list(map(self.states.index, self.observed)))

    def __reduce__(self) -> tuple[Any, ...]:
        return System, self._arguments

    @cached_property
    def _switches(self) -> list[Node]:
        """What changes sign, or passes a whole number, where a rate jumps."""
        tests = (n for n in in_order(self.rates) if n.operation in ("less", "at_most", "floor"))
        return [n.operands[0] - (*n.operands, ZERO)[1] for n in tests if n.varies]

    @cached_property
    def has_moving_jumps(self) -> bool:
        """Whether parameters move a jump in a rate, which the sensitivities cannot see."""
        return any(s.names or set(in_order([s])) & set(self.states) for s in self._switches)

    @cached_property
    def _stop_tape(self) -> Tape | None:
        """Gives the x of the switches that are linear in x, so that no step leaps a short dose."""
        timed = [s for s in self._switches if set(in_order([s])).isdisjoint(self.states)]
        slopes = [(s, derivative(s, _TIME)) for s in timed]
        roots = [-substitute(s, {_TIME: ZERO}) / slope for s, slope in slopes if not slope.varies]
        return compile_tape(roots, self.names, 1) if roots else None

    def solve(self, x: Array, params: Array, lines: int, x0: float, control: Control) -> Array:
        """The states and their sensitivities, `(lines, states, len(x))`; NaN past a failure."""
        out, stops = np.full((lines, len(self.states), len(x)), np.nan), x[:0]
        if tape := self._stop_tape:
            stops = tape.evaluate(np.zeros(1), params[None], len(tape.outputs)).ravel()
        span, tolerance, attempts = control
        order = x.argsort(kind="stable")
        middle, end = x[order].searchsorted((x0, np.inf))
        for sign, part in ((1, order[middle:end]), (-1, order[:middle][::-1].copy())):
            if len(part):
                most = int(attempts * min(max(abs(x[part[-1]] - x0) / span, 1), 100))
                steps: Any = x0, sign * span, stops, tolerance, most, x, part, out
                radau.integrate(*self._tape, radau.TABLEAU, params, *steps)
        return out

    def observe(self, x: Array, codes: Array, params: Array, solved: Array) -> Array:
        """The curve, and its Jacobian if the sensitivities were solved for."""
        lines, n, count = solved.shape
        if self._picks is not None:
            return solved[:, self._picks[codes.astype(np.intp)], np.arange(count)]
        columns = np.column_stack([x, solved[0].T, codes])
        block = self._observer.evaluate(columns, params[None], 1 if lines == 1 else n + lines)[0]
        block[0, np.isnan(solved[0, 0])] = np.nan
        if lines == 1:
            return block
        block[1:][~np.isfinite(block[1:])] = 0
        through_states = np.einsum("ik,jik->jk", block[1 : n + 1], solved[1:])
        return np.vstack([block[0], block[n + 1 :] + through_states])


system_of = lru_cache(maxsize=64)(System)


def _with_real_powers(root: Node) -> Node:
    """A state that a step takes just below zero counts as zero in a root or a fractional power."""
    done: dict[Node, Node] = {}
    for node in in_order([root]):
        operands = [done[operand] for operand in node.operands]
        is_power = node.operation in ("pow", "sqrt") and operands[0].varies
        if is_power and not (operands[-1].operation == "number" and operands[-1].value % 1 == 0):
            operands[0] = apply("where", apply("less", 0, operands[0]), operands[0], 0)
        done[node] = apply(node.operation, *operands) if operands else node
    return done[root]
