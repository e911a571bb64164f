"""Initial guesses for differential equations, by dimensional analysis.

The logarithm of a product's size is linear in the logarithms of the parameters and the states.
So each of these demands is a linear equation:

    a term of y'               is about y times a rate that the rows can resolve
    the terms of a sum         are about equal
    a function's argument      is about 1
    what is observed           is about as large as the data, and begins like them

They are solved by least squares, with random errors added for each guess. So the guesses are
positive, and follow the units of x and of each response.
"""

import math
from typing import Any

import numpy as np

from curvewise.kernels.arrays import Array
from curvewise.models.formula.graph import ZERO, Node, terms_of
from curvewise.models.ode.system import System


def guesses(system: System, x0: float, rows: Any, given: Array, rng: np.random.Generator) -> Array:
    """The lines of `given`, with draws for their NaNs."""
    x, codes = (rows.x, np.zeros(rows.n)) if rows.x.ndim == 1 else rows.x.T
    distances = np.unique(np.abs(x - x0))
    span = distances[-1] or 1.0
    known = np.where(np.isnan(given).any(axis=0), np.nan, given[0])
    sizes, signs = _Sizes(system, span, known, rng), np.ones(len(known))
    typical = []
    for code, root in enumerate(system.observed):
        if (y := rows.y[codes == code]).any():
            typical.append(math.log(0.6 * np.abs(y).max()))
            sizes.demand(root, sizes.constant(typical[-1]), 0.2)
            first = y[np.abs(x[codes == code] - x0).argmin()]
            if first and root in system.states:
                initial = system.initial[system.states.index(root)]
                sizes.demand(initial, sizes.constant(math.log(abs(first))), 0.3)
                if initial.operation == "parameter" and first < -0.2 * np.abs(y).max():
                    signs[system.names.index(initial.value)] = -1
    for state, initial in zip(system.states, system.initial, strict=True):
        if state not in system.observed:
            sizes.demand(initial, sizes.of(state), 0.8)
            sizes.demand(state, sizes.constant(np.mean(typical or [0.0])), 3.0)
    for state, rate in zip(system.states, system.rates, strict=True):
        sizes.demand(rate, sizes.of(state) - sizes.constant(math.log(span)), 0.6, is_rate=True)
    # The fastest rate, in units of the span, is that of the first gap or of the usual one.
    gaps = np.diff(distances[distances > 0], prepend=0) / span
    fastest = -math.log(min(gaps[0], np.median(gaps))) if len(gaps) else 0.0
    return np.where(np.isnan(given), signs * sizes.draw(len(given), fastest), given)


class _Sizes:
    """A log size is a vector of multiples of the log parameters, the log states, and 1."""

    def __init__(self, system: System, span: float, known: Array, rng: np.random.Generator) -> None:
        self.names, self.span, self.rng = system.names, span, rng
        self.units = np.eye(len(system.names) + len(system.states) + 1)
        self.demands: list[tuple[Array, float, bool]] = []
        self._found: dict[Node, Array] = {}
        self.values = {n: v for n, v in zip(self.names, known, strict=True) if abs(v) > 0}
        for name, value in self.values.items():
            self._hold(name, value)

    def constant(self, logarithm: Any) -> Array:
        return self.units[-1] * logarithm

    def _hold(self, name: str, value: float) -> None:
        gap = self.units[self.names.index(name)] - self.constant(math.log(abs(value)))
        self.demands.append((gap, 0.01, False))

    def demand(self, root: Node, size: Array, error: float, *, is_rate: bool = False) -> None:
        """That each term of the node has this size, to within about `error`."""
        terms = (term for _, term in terms_of(root) if term is not ZERO)
        self.demands += [(self.of(term) - size, error, is_rate) for term in terms]

    def of(self, node: Node) -> Array:
        if node not in self._found:
            self._found[node] = self._size(node)
        return self._found[node]

    def _size(self, node: Node) -> Array:
        operation, parts = node.operation, [part for part in node.operands if part is not ZERO]
        if operation == "number":
            return self.constant(math.log(abs(node.value) or 1))
        if operation == "parameter":
            return self.units[self.names.index(node.value)]
        if operation == "column":
            time = self.constant(math.log(self.span / 3))
            return self.units[len(self.names) + node.value - 1] if node.value else time
        if operation in ("mul", "div"):
            first, second = map(self.of, node.operands)
            return first + second if operation == "mul" else first - second
        if operation in ("neg", "abs", "sqrt"):
            return self.of(node.operands[0]) * (0.5 if operation == "sqrt" else 1)
        if operation == "pow":
            return self.of(node.operands[0]) * self._exponent(node.operands[1])
        if operation in ("add", "sub", "where", "less", "at_most"):
            if operation == "where":
                self.of(parts.pop(0))
            mean = np.mean([self.of(part) for part in parts], axis=0)
            self.demands += [(self.of(part) - mean, 0.5, False) for part in parts]
            return mean * (operation not in ("less", "at_most"))
        for part in parts:
            self.demand(part, self.constant(0), 0.8, is_rate=operation in ("sin", "cos"))
        return self.constant(0)

    def _exponent(self, node: Node) -> float:
        """Its parameters are drawn first, since sizes are not linear in them."""
        for name in sorted(node.names - self.values.keys()):
            self.values[name] = math.exp(self.rng.normal(0.4, 0.5))
            self._hold(name, self.values[name])
        return sum(
            sign * (term.value if term.operation == "number" else self.values.get(term.value, 1))
            for sign, term in terms_of(node)
        )

    def draw(self, count: int, fastest: float) -> Array:
        """The terms of half the guesses share one rate. Those of the rest each have their own."""
        lines, errors, is_rate = map(np.array, zip(*self.demands, strict=True))
        rng, shape = self.rng, (count, len(lines))
        shares = np.where(rng.random((count, 1)) < 0.5, rng.random((count, 1)), rng.random(shape))
        targets = is_rate * (fastest + 0.5) * shares**1.3 - lines[:, -1]
        targets = targets / errors + rng.normal(size=shape) * rng.uniform(0.7, 2, (count, 1))
        logs = np.linalg.lstsq(lines[:, :-1] / errors[:, None], targets.T)[0]
        return np.exp(logs[: len(self.names)].T.clip(-600, 600))
