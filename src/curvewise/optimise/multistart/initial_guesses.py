"""Initial guesses at which every part of a formula matters somewhere among the rows.

A target value is passed down the expression graph and inverted at each node, until it reaches a
parameter. For two random rows x1 and x2, and random factors c of order 1:

    exp(u), erf(u), ...   u(x2) - u(x1) = c
    sin(u)                u(x2) - u(x1) = w (x2 - x1), with w from the periodogram
    u + v                 v(x2) = c u(x2), or u + v = 0 at a row
    exp(u + i v)          u as in exp(u), and v as in sin(v)

A real parameter that is given a complex target takes its modulus.

So the guesses follow the units of x and y, and any constants in the formula. The inversion is like
that of Pawlak, Wieloch and Krawiec (2015), "Semantic backpropagation for designing search
operators in genetic programming", IEEE Trans. Evol. Comput. 19(3).

The rules run once for each formula. They write each guess as an expression of random inputs, and a
round evaluates those on a tape, with one row for each guess.
"""

import math
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from curvewise.kernels.arrays import Array
from curvewise.models.formula.complex import parts_of
from curvewise.models.formula.functions import derivative, exp, less, log, where
from curvewise.models.formula.graph import (
    ONE,
    ZERO,
    Node,
    apply,
    column,
    factors_of,
    imaginary,
    in_order,
    parameter,
    substitute,
    terms_of,
)
from curvewise.models.formula.structure import WAVES, has_wave, positions_in
from curvewise.models.formula.tape import Tape, compile_tape
from curvewise.objective.backends import Backend
from curvewise.optimise.multistart.proposals import Proposals

_DEEPEST = 60
# The most columns of x over which a periodogram is taken.
_MOST_WAVE_COLUMNS = 4

_abs, _at_most = partial(apply, "abs"), partial(apply, "at_most")
# The inputs that hold each column of x at a drawn row.
_Row = tuple[Node, ...]
# Draws so many values of one input, or of several.
_Source = Callable[[Proposals, int], Array]


class _Setting(NamedTuple):
    """All that the rules depend on.

    `finite` holds the bytes of three masks: the parameters that have a start, a lower bound and an
    upper bound.
    """

    graph: Node | None
    names: tuple[str, ...]
    linear: tuple[int, ...]
    finite: bytes
    may_beat: bool
    x_columns: int
    y_columns: int
    is_narrow: bool


class _Recipe(NamedTuple):
    """A tape with an output for each parameter, which is 0 where the rules gave no usable value.

    Its `width` inputs are the given values and then uniform draws, of which some are replaced:
    by rows at `pairs`, and by other `sources`. Each of the `drawn` depends only on earlier ones.
    """

    tape: Tape
    width: int
    pairs: Any
    sources: list[tuple[slice, _Source]]
    drawn: list[int]
    is_confined: bool


def initial_guesses(backend: Backend, proposals: Proposals, given: Array) -> Array:
    """`given` with its NaNs replaced by draws inside the bounds, or by 0 for linear parameters.

    The first line of `given` must lack every parameter that any line lacks.
    """
    model, box, (count, size) = backend.model, backend.box, given.shape
    structure = model.structure
    if trajectory := structure.trajectory:
        return box.starting(trajectory.guesses(proposals.rows, given, proposals.rng)).start
    limits = np.concatenate([given[0], box.lower, box.upper])[None]
    recipe = _recipe(
        structure.graph,
        tuple(model.names),
        tuple(backend.columns.tolist()[: backend.linear]),
        np.isfinite(limits).tobytes(),
        len(structure.waves) > 1,
        proposals.x.shape[1],
        proposals.y.shape[1],
        proposals.is_narrow,
    )
    inputs = proposals.uniform_with_pairs(count, recipe.width, recipe.pairs)
    inputs[:, :size] = given
    for place, source in recipe.sources:
        inputs[:, place] = source(proposals, count).reshape(count, -1)
    guesses = recipe.tape.evaluate(inputs, limits, size)[0]
    for j in recipe.drawn:
        # A draw of 0 has failed. If many have, replace them, and recompute those that follow.
        if 8 * (usable := np.count_nonzero(guesses[j])) < 7 * count:
            spare = guesses[j, guesses[j] != 0] if usable else proposals.blind(count)
            is_lost = (guesses[j] == 0) & np.isnan(given[:, j])
            inputs[is_lost, j] = np.resize(spare, np.count_nonzero(is_lost))
            guesses = recipe.tape.evaluate(inputs, limits, size)[0]
    return box.starting(guesses.T).start if recipe.is_confined else guesses.T


@lru_cache(maxsize=256)
def _recipe(*setting: Any) -> _Recipe:
    return _Sampler(_Setting(*setting)).recipe()


class _Goal(NamedTuple):
    """The `target` for a node at the `second` of two rows, or None for any value.

    Inside a function's argument it is for the change from the `first` row, where `is_change` is 1.
    Inside a wave's argument, the target is for a turn of so many `radians`.
    """

    target: Any
    first: _Row
    second: _Row
    is_change: Any = None
    depth: int = 0
    radians: Any = None

    def of(self, target: Any) -> "_Goal":
        return self._replace(target=target, depth=self.depth + 1)


def _converts_units(node: Node) -> bool:
    """Whether it is a number so far from 1 that a parameter may be far from the data's scales."""
    return node.operation == "number" and node.value != 0 and not 0.03 < abs(node.value) < 30


def _columns_in(*nodes: Node) -> list[int]:
    return [part.value for part in in_order(nodes) if part.operation == "column"]


class _Sampler:
    """The rules. `values` holds the expression for each parameter that has one so far."""

    def __init__(self, setting: _Setting) -> None:
        names, self.setting = setting.names, setting
        self.index = {name: j for j, name in enumerate(names)}
        self.linear = {names[j] for j in setting.linear}
        self.is_set, *self.is_bounded = np.frombuffer(setting.finite, bool).reshape(3, -1)
        self.values = {
            n: column(j) for j, n in enumerate(names) if self.is_set[j] and n not in self.linear
        }
        self.width = len(names)
        self.pairs: list[range] = []
        self.sources: list[tuple[range, _Source]] = []

    def recipe(self) -> _Recipe:
        names = self.setting.names
        if self.setting.graph is not None:
            self.propagate_from_root(self.setting.graph)
        for name in names:
            if name not in self.values and name not in self.linear:
                self.assign(name, None)
        roots = [ZERO if name in self.linear else self.values[name] for name in names]
        limits = [f"{kind} {j}" for kind in ("start", "low", "high") for j in range(len(names))]
        used = set(_columns_in(*roots))
        drawn = [self.index[name] for name in self.values if name not in self.linear]
        return _Recipe(
            compile_tape(roots, limits, self.width),
            self.width,
            np.array([own[0] for own in self.pairs if used & set(own)], np.int64),
            [(slice(r.start, r.stop), source) for r, source in self.sources if used & set(r)],
            [j for j in drawn if not self.is_set[j]],
            bool(np.any(self.is_bounded)),
        )

    @cached_property
    def units(self) -> Array:
        """Each parameter's powers of the units of x and of y; NaN if it cannot absorb that unit.

        By Euler's theorem, powers u and v satisfy sum(u p df/dp) = -x df/dx, sum(v p df/dp) = f.
        These are solved by least squares at random x and p, and must hold exactly.
        """
        graph, names, size = self.setting.graph, self.setting.names, self.setting.x_columns
        if graph is None or graph.holds_complex or any(map(_converts_units, in_order([graph]))):
            return np.full((len(names), 2), math.nan)
        leaves = *map(parameter, names), *map(column, range(size))
        slopes = [leaf * derivative(graph, leaf) for leaf in leaves]
        roots = [*slopes[:-size], -sum(slopes[-size:], ZERO), graph]
        rng = np.random.default_rng(0)
        x, points = rng.lognormal(0, 0.7, (4, size)), rng.lognormal(0, 0.7, (40, len(names)))
        terms = np.concatenate(compile_tape(roots, names, size).evaluate(x, points, len(roots)).mT)
        terms = terms[np.isfinite(terms).all(axis=1) & terms.any(axis=1)]
        left, right = np.hsplit(terms / np.abs(terms).max(axis=1, keepdims=True), [-2])
        powers = np.linalg.lstsq(left, right, 1e-9)[0]
        is_exact = (np.abs(left @ powers - right) < 1e-6).all(axis=0) & (len(left) > len(leaves))
        return np.where(is_exact, powers.round(6), math.nan)

    def inputs(self, count: int) -> range:
        self.width += count
        return range(self.width - count, self.width)

    def uniform(self) -> Node:
        return column(self.inputs(1)[0])

    def chance(self, probability: float) -> Node:
        return less(self.uniform(), probability)

    def factor(self, low: float, high: float, negative: float = 0.0) -> Node:
        """A number between 10**low and 10**high, which is negated with the chance `negative`."""
        size = exp(math.log(10) * (low + (high - low) * self.uniform()))
        return where(self.chance(negative), -size, size) if negative else size

    def proposed(self, source: _Source, count: int = 1) -> list[Node]:
        self.sources.append((own := self.inputs(count), source))
        return list(map(column, own))

    def fresh(self, depth: int, is_change: Any = None) -> _Goal:
        """A goal at a new pair of rows, whose target is y."""
        size, parts = self.setting.x_columns, self.setting.y_columns
        self.pairs.append(own := self.inputs(max(2 * size + parts, 4)))
        nodes = tuple(map(column, own))
        y = nodes[2 * size] + (imaginary(1) * nodes[2 * size + 1] if parts > 1 else 0)
        return _Goal(y, nodes[:size], nodes[size : 2 * size], is_change, depth + 1)

    def assign(self, name: str, value: Node | None) -> None:
        j = self.index[name]
        if value is None:
            (value,) = self.proposed(partial(Proposals.blind, unit=self.units[j]))
        elif value.holds_complex:
            real, imag = parts_of(value)
            value = where(_at_most(_abs(imag), 1e-9 * _abs(real)), real, parts_of(_abs(value))[0])
        value = where(less(_abs(value), math.inf), value, 0)
        # Only NaN is not at most itself.
        value = where(_at_most(column(j), column(j)), column(j), value)
        self.values[name] = self._within_bounds(j, value)

    def _within_bounds(self, j: int, value: Node) -> Node:
        """The value, or else its negative, or else a draw from inside the bounds."""
        has_low, has_high = (mask[j] for mask in self.is_bounded)
        low, high = parameter(f"low {j}"), parameter(f"high {j}")
        if has_low and has_high:
            inside = low + (high - low) * self.uniform() ** 2
        elif has_low or has_high:
            gap = _abs(value) * self.factor(-2, 0.5)
            inside = low + gap if has_low else high - gap
        else:
            return value
        for option in (-value, value):
            inside = where(_at_most(low, option) * _at_most(option, high), option, inside)
        return where(value, inside, 0)

    def is_known(self, node: Node) -> bool:
        return self.values.keys() >= node.names

    def value(self, node: Node, row: _Row) -> Node:
        places = {parameter(name): self.values[name] for name in node.names}
        return substitute(node, places | {column(j): x for j, x in enumerate(row)})

    def total(self, terms: list[tuple[int, Node]], row: _Row) -> Node:
        return sum((sign * self.value(term, row) for sign, term in terms), ZERO)

    def product(self, factors: list[tuple[int, Node]], row: _Row) -> Node:
        return math.prod((self.value(part, row) ** power for power, part in factors), start=ONE)

    def propagate_from_root(self, root: Node) -> None:
        terms = terms_of(root)
        for sign, term in sorted(terms, key=lambda pair: not pair[1].varies):
            if term.names - self.linear - self.values.keys():
                goal, share = self.fresh(0), self.factor(-1, 0.3, 0.2) if terms[1:] else sign
                self.propagate(term, goal.of(goal.target * share))

    def propagate(self, node: Node, goal: _Goal) -> None:
        """Assign the parameters in the node that have no values yet."""
        if self.is_known(node):
            return
        operation, target = node.operation, goal.target
        if operation == "parameter":
            self.assign(node.value, target)
        elif goal.depth > _DEEPEST:
            for name in sorted(node.names - self.values.keys()):
                self.assign(name, None)
        elif operation == "neg":
            self.propagate(node.operands[0], goal.of(None if target is None else -target))
        elif operation in ("add", "sub"):
            self._sum(terms_of(node), goal)
        elif operation in ("mul", "div"):
            self._product(node, goal)
        elif operation == "pow":
            self._power(node.operands[0], node.operands[1], goal)
        elif operation in ("sqrt", "abs"):
            power = 2 if operation == "sqrt" else 1
            self.propagate(
                node.operands[0], goal.of(None if target is None else _abs(target) ** power)
            )
        elif operation in ("real", "imag", "conj", "angle"):
            self.propagate(node.operands[0], goal.of(None if operation == "angle" else target))
        elif operation == "exp" and node.is_complex:
            self._rotation(*parts_of(node.operands[0]), goal)
        elif operation in ("less", "at_most"):
            terms = terms_of(node.operands[0] - node.operands[1])
            self._sum(terms, self.fresh(goal.depth, 1.0)._replace(target=None), crosses=True)
        elif operation == "where":
            # A condition that compares nothing, as in sinc, has no scale to give.
            is_test = node.operands[0].operation in ("less", "at_most")
            for operand in node.operands[:: 1 if is_test else -1]:
                self.propagate(operand, goal.of(target))
        else:
            for operand in node.operands:
                if not self.is_known(operand):
                    self._argument(operation, operand, goal)

    def _rotation(self, growth: Node, angle: Node, outer: _Goal) -> None:
        """Propagate into exp(growth + i angle)."""
        if not angle.varies:
            self.propagate(angle, outer.of(self.factor(-1, 0.5, 0.5)))
        elif self.setting.x_columns > 1:
            self._argument("sin", angle, outer)
        else:
            goal, (rotation,) = self.fresh(outer.depth, 1.0), self.proposed(Proposals.rotations)
            self.propagate(angle, goal.of(rotation * (goal.second[0] - goal.first[0])))
        if not self.is_known(growth):
            self._argument("exp", growth, outer)

    def _argument(self, function: str, node: Node, outer: _Goal) -> None:
        factor = self.factor
        if not node.varies:
            target = factor(-1, 0.5, 0.2)
            if function == "exp" and outer.target is not None:
                target = log(_abs(outer.target))
            elif function == "log":
                target = exp(target if outer.target is None else outer.target)
            elif function == "faddeeva_real":
                target = _abs(target)
            return self.propagate(node, outer.of(target))
        goal = self.fresh(outer.depth, 1.0)
        if function in (*WAVES, "floor"):
            radians = 2 * math.pi if function == "floor" else 1.0
            return self._angle(node, goal, radians, modulates=outer.radians is not None)
        if function in ("log", "log1p", "arccosh", "gamma", "lgamma"):
            goal, target = goal._replace(is_change=None), factor(-1, 1.5)
        elif function in ("arcsin", "arccos", "arctanh"):
            goal, target = goal._replace(is_change=None), factor(-1.5, 0, 0.3)
        else:
            # With x far from 0, a change of 1 means a value that overflows, so some set the value.
            goal = goal._replace(is_change=self.chance(0.7))
            target = where(goal.is_change, factor(-1, 0.7, 0.5), factor(-1, 1.3, 0.8))
        return self.propagate(node, goal.of(target))

    def _angle(self, node: Node, goal: _Goal, radians: float, *, modulates: bool) -> None:
        """Propagate into the argument of a wave, each unit of which is so many radians."""
        changes = [(b - a) / radians for a, b in zip(goal.first, goal.second, strict=True)]
        if len(changes) == 1:
            may_beat = self.setting.may_beat
            (frequency,) = self.proposed(lambda own, n: own.frequencies(n, may_beat=may_beat))
            if modulates or has_wave(node):
                (special,) = self.proposed(Proposals.spacings if modulates else Proposals.carriers)
                frequency = where(self.chance(0.6), special, frequency)
            target = frequency * changes[0]
            goal = goal._replace(radians=target * radians)
        elif len(columns := _columns_in(node)) > _MOST_WAVE_COLUMNS:
            target = self.factor(-0.5, 1.3)
        else:
            vector = self.proposed(lambda own, n: own.wave_vectors(n, columns), len(columns))
            for j, frequency in zip(columns, vector, strict=True):
                changes[j] *= frequency
            return self._split_by_column(node, goal, changes)
        return self.propagate(node, goal.of(target))

    def _split_by_column(self, node: Node, goal: _Goal, changes: list[Node]) -> None:
        """Ask each term for the `changes` along its own columns."""
        moving = [(power, part) for power, part in factors_of(node) if part.varies]
        terms = terms_of(moving[0][1])
        if len(moving) == 1 == moving[0][0] and terms[1:] and goal.depth < _DEEPEST:
            rest = [(power, part) for power, part in factors_of(node) if not part.varies]
            if all(self.is_known(part) for _, part in rest):
                scale = self.product(rest, goal.second)
                for sign, term in terms:
                    if term.varies:
                        own = [sign * change / scale for change in changes]
                        self._split_by_column(term, goal.of(None), own)
        self.propagate(node, goal.of(sum(changes[j] for j in _columns_in(node))))

    def _power(self, base: Node, exponent: Node, goal: _Goal) -> None:
        factor = self.factor
        if exponent.varies and not base.varies:
            if self.is_known(base):
                target = factor(-1, 0.7, 0.5) / log(self.value(base, goal.second))
                return self.propagate(exponent, self.fresh(goal.depth, 1.0).of(target))
            self._argument("exp", exponent, goal)
            goal = self.fresh(goal.depth)
            change = self.value(exponent, goal.second) - self.value(exponent, goal.first)
            return self.propagate(base, goal.of(exp(factor(-1, 0.7, 0.5) / change)))
        if not self.is_known(exponent):
            # A power of a complex number turns it too, and is seldom meant to pass another axis.
            power = factor(-0.3, 0.05, 0.1) if base.is_complex else factor(-0.6, 0.8, 0.35)
            self.propagate(exponent, goal.of(power))
        target = goal.target
        if target is not None:
            target = _abs(target) ** (1 / self.value(exponent, goal.second))
        elif exponent.names and not self.is_known(base):
            target = factor(-0.5, 0.5)
        if target is not None and base.varies and exponent.operation == "number":
            # An even power hides the sign of its base, so ask for the sign that it has already.
            goal = goal._replace(is_change=0.0 if exponent.value % 2 == 0 else goal.is_change)
        return self.propagate(base, goal.of(target))

    def _product(self, node: Node, goal: _Goal) -> None:
        """Factors that have a scale of their own go first, and the last makes up the target."""

        def order(pair: tuple[int, Node]) -> tuple[bool, bool, bool]:
            factor = pair[1]
            is_plain = factor.operation in ("parameter", "pow")
            return factor.names <= self.linear, not factor.varies, is_plain

        factors = sorted(factors_of(node), key=order)
        for position, (power, factor) in enumerate(factors):
            if self.is_known(factor):
                continue
            # Factors that share a parameter with this one cannot be known before it is.
            target, others = None, factors[:position] + factors[position + 1 :]
            others = [(p, n) for p, n in others if self.is_known(n) or not n.names & factor.names]
            if goal.target is not None and all(self.is_known(other) for _, other in others):
                reach = self.product(others, goal.second)
                is_scale = not factor.varies and any(other.varies for _, other in others)
                if is_scale and goal.is_change is not None:
                    reach -= goal.is_change * self.product(others, goal.first)
                target = goal.target / reach if power > 0 else reach / goal.target
                if len(others) < len(factors) - 1 and power < 0:
                    # Those factors may carry the units instead, as in K n / (n + (K - n) u).
                    target = where(self.chance(0.5), target, where(self.chance(0.5), 1, 1 / target))
                    if np.isfinite(self.units[[self.index[n] for n in factor.names]]).all():
                        target = None  # Their units are known, so `assign` draws in those.
            self.propagate(factor, goal.of(target))

    def _sum(self, terms: list[tuple[int, Node]], goal: _Goal, *, crosses: bool = False) -> None:
        """Each term that is not known takes its size from those that are.

        A sum that `crosses` zero at some row, as the two sides of a test should, mostly does.
        """
        modulating = set() if goal.radians is None else {t for _, t in terms if has_wave(t)}
        terms = sorted(terms, key=lambda pair: (not pair[1].varies, pair[1] in modulating))
        for sign, term in terms:
            if self.is_known(term):
                continue
            own, target = goal, goal.target
            if term.varies and positions_in(term) - self.values.keys() and goal.is_change is None:
                own = self.fresh(goal.depth)
            known = [(s, other) for s, other in terms if self.is_known(other)]
            total = self.total(known, own.second)
            if known and term in modulating and target is not None:
                # A wave shifts another's phase by a few radians, however far apart the rows are.
                target = target / goal.radians * self.factor(-0.3, 0.5, 0.5)
                own = own._replace(is_change=None)
            elif known and term.varies and (goal.is_change is None or target is None):
                target = total * self.factor(-1.7, 1.7, 0.3)
                if crosses:
                    target = where(self.chance(0.8), -total, target)
                    own = own._replace(is_change=None)
                elif rivals := self._able_to_cancel(sign, term, known):
                    own, target = self._resonance(own, target, rivals)
            elif not known and term.varies and self.setting.is_narrow:
                # Of terms that nearly cancel, it is the change that has the size of their sum.
                if self._able_to_cancel(sign, term, [t for t in terms if t[1] is not term]):
                    own = own._replace(is_change=self.chance(0.8))
            elif known and term.varies:
                target = target * self.factor(-1.5, 0.3, 0.5)
            elif any(other.varies for _, other in known):
                opposes = all(s != sign for s, other in known if other.varies)
                is_position = opposes or goal.is_change is not None
                target = self._offset(self.total(known, own.first), total, is_position)
            elif known:
                target = total * self.factor(-1.5, 1.5, 0.3) if target is None else target - total
            self.propagate(term, own.of(None if target is None else sign * target))

    def _able_to_cancel(self, sign: int, term: Node, known: list[tuple[int, Node]]) -> Any:
        """The terms that this one may balance at a resonance: x/f0 - 1, or i x L + 1/(i x C)."""
        if term.is_complex:
            alike = [pair for pair in known if parts_of(pair[1])[0] is ZERO]
            return parts_of(term)[0] is ZERO and alike
        opposed = [(s, other) for s, other in known if s != sign and not other.is_complex]
        is_complex = getattr(self.setting.graph, "holds_complex", False)
        return (is_complex or self.setting.is_narrow) and opposed

    def _resonance(self, goal: _Goal, target: Node, rivals: Any) -> tuple[_Goal, Node]:
        """For most draws, a target that cancels the rivals at the first row, in place of this."""
        cancels = self.chance(0.95 if self.setting.is_narrow else 0.5)
        first = tuple(map(partial(where, cancels), goal.second, goal.first))
        second = tuple(map(partial(where, cancels), goal.first, goal.second))
        target = where(cancels, -self.total(rivals, goal.first), target)
        return _Goal(None, first, second, None, goal.depth), target

    def _offset(self, first: Node, second: Node, is_position: bool) -> Node:
        """A constant term for a sum with these values: one that cancels it, or of a like size."""
        kind = self.uniform()
        cancelling = less(kind, 0.2) * (second - first) * self.factor(-1, 1.3, 0.5) - first
        alike = second * self.factor(-1.5, 1.5, 0.1)
        return where(less(kind, 0.85 if is_position else 0.35), cancelling, alike)
