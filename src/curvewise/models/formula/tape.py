"""Turns graphs into a tape for the kernels, whose format `kernels/tape.py` describes."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from curvewise.kernels import formula_fits as fits
from curvewise.kernels import tape as machine
from curvewise.kernels.arrays import Array
from curvewise.kernels.simd import WIDTH
from curvewise.kernels.threads import even_step, run_ranges
from curvewise.linalg.triangle import Triangle
from curvewise.models.formula.graph import ONE, ZERO, Node, apply, column, in_order

_CODES = {name: code for code, name in enumerate(machine.OPERATIONS)}
# Higher powers are not split into two factors, which could overflow where their product does not.
_MOST_SPLIT, _MOST_MULTIPLIED = 4, 16
_STRETCH = 4096
# Interpreting this many rows, some times each, takes about as long as generating code does.
ROWS_TO_COMPILE, _LEAST_COUNTED = 2_000_000, 20_000


def _dense(*arrays: Array) -> Any:
    return list(map(np.ascontiguousarray, arrays))


class Tape(NamedTuple):
    code: Any
    outputs: Any
    layout: Any
    constants: Any

    def evaluate(self, x: Array, points: Array, count: int) -> Array:
        """The first `count` outputs at each line of `points`: `(points, count, rows)`."""
        out = np.empty((len(points), count, len(x)))
        x = np.ascontiguousarray(x[:, None] if x.ndim == 1 else x)
        machine.evaluate(
            *self, np.zeros(self.layout[machine.MEMORY_SIZE]), x, np.ascontiguousarray(points), out
        )
        return out

    def reduce(
        self, columns: Sequence[Array], point: Array, how: int, pack: Callable[..., Any] = _dense
    ) -> tuple[Array, float]:
        """The triangle or the products of the rows x, y and sigmas at a point, and their objective.

        Its outputs are for all the parameters. Each stretch that fits the cache is one job of
        the kernel, and threads share the jobs. `pack` turns stretches into the kernel's data.
        """
        size, count = len(point), len(columns[1])
        tape, jobs = self.linearising(size, count, columns[2]), -(-count // _STRETCH)
        matrices, report = np.zeros((jobs, size + 1, size + 1)), np.empty((jobs, fits.REPORT_SIZE))
        points = point[None].repeat(jobs, 0)
        no_steps = np.arange(size, dtype=np.int64), points[0], points[0], 0, how, 0.0

        def run(first: int, stop: int) -> None:
            own, lines = slice(first, stop), stop - first
            x, y, sigmas = (each[first * _STRETCH : stop * _STRETCH] for each in columns)
            y = y.reshape(lines, -1)
            data = pack(x.reshape(*y.shape, -1), y, sigmas.reshape(lines, len(sigmas) // lines))
            room = fits.room_for(tape.layout, size, data[0], lines)
            given: Any = *tape, *data, *no_steps, *room, points[own], matrices[own], report[own]
            fits.descend(*given)

        run_ranges(run, jobs - 1, even_step(jobs - 1, 8, 256))
        run(jobs - 1, jobs)  # The last may be shorter.
        if jobs == 1:
            return matrices[0], report.item(fits.RSS)
        if how == fits.ONLY_MULTIPLY:
            return matrices.sum(axis=0), report[:, fits.RSS].sum()
        stacked = np.ascontiguousarray(matrices.reshape(-1, size + 1).T)
        return Triangle.of_block(stacked).matrix, report[:, fits.RSS].sum()

    def linearising(self, size: int, rows: int, sigmas: Array) -> "Tape":
        """The tape for `size` derivatives on so many rows, with generated code once that pays."""
        if rows < _LEAST_COUNTED:
            return self
        work = _work.setdefault((id(self.code), size, sigmas.size > 0), _Work(self.code))
        work.rows += rows
        if work.layout is None and work.rows >= ROWS_TO_COMPILE:
            from curvewise.kernels.generated import generate

            work.layout = self.layout
            work.layout = np.r_[
                self.layout[: machine.GENERATED], generate(*self, size, sigmas.size > 0)
            ]
        return self if work.layout is None else self._replace(layout=work.layout)


def most_rows(size: int) -> int:
    """The rows for one call of `reduce`, which keeps a matrix for each stretch."""
    return max((1 << 18) // (size + 1) ** 2, 8) * _STRETCH


@dataclass
class _Work:
    """How much a tape has been used. Holding its `code` keeps that from passing its id on."""

    code: Any
    rows: int = 0
    layout: Any = None


_work: dict[tuple[int, int, bool], _Work] = {}


def compile_tape(roots: Sequence[Node], names: Sequence[str], columns: int) -> Tape:
    """The tape whose outputs are `roots`, for points in the order of `names`."""
    roots = _lowered(roots)
    products: dict[Node, tuple[Node, Node]] = {}
    for node in in_order(roots):
        products[node] = _as_product(node, [products[operand] for operand in node.operands])
    outputs = [(products[root][0], _filled(ONE, products[root][1])) for root in roots]
    nodes = in_order(part for output in outputs for part in output)
    numbers = [node for node in nodes if node.operation == "number" and node is not ONE] + [ONE]
    scalars = [node for node in nodes if node.operands and not node.varies]
    vectors = [node for node in nodes if node.operands and node.varies]
    places = {n: WIDTH * names.index(n.value) for n in nodes if n.operation == "parameter"}
    places |= {node: WIDTH * i for i, node in enumerate(numbers + scalars, len(names))}
    x_place = WIDTH * (len(names) + len(numbers) + len(scalars))
    places |= {n: x_place + machine.BLOCK * n.value for n in nodes if n.operation == "column"}
    kept = {register for _, register in outputs}
    size = _assign_registers(vectors, kept, places, x_place + machine.BLOCK * columns)
    lines = {node: line for line, node in enumerate(scalars + vectors, 1)}
    table, scalar_stop, stop = [], 0, len(scalars)
    for factor, register in outputs:
        for node in in_order([factor, register]):
            if node.varies:
                stop = max(stop, lines.get(node, 0))
            else:
                scalar_stop = max(scalar_stop, lines.get(node, 0))
        table.append((scalar_stop, stop, places[factor], places[register]))
    code = np.array([_instruction(node, places) for node in lines], np.int64).reshape(-1, 6)
    layout = np.array([len(scalars), x_place, size, 0, columns, 0, 0], np.int64)
    return Tape(code, np.array(table, np.int64), layout, np.array([n.value for n in numbers]))


def _sign(a: Node) -> Node:
    return apply("where", apply("less", a, 0), -1, 1)


def _sinh(a: Node) -> Node:
    grown = apply("expm1", apply("abs", a))
    return 0.5 * _sign(a) * (grown + 1 / (1 + 1 / grown))


def _arcsinh(a: Node) -> Node:
    size = apply("abs", a)
    return _sign(a) * apply("log1p", size + size / (1 / size + apply("sqrt", 1 + 1 / size**2)))


def _tanh(a: Node) -> Node:
    shrunk = apply("expm1", -2 * apply("abs", a))
    return -_sign(a) * shrunk * (1 / (shrunk + 2))


def _cathetus(a: Node) -> Node:
    return apply("sqrt", (1 - a) * (1 + a))


# Functions that have their own derivatives, but are computed from others without cancellation.
_LOWERED: dict[str, Callable[[Node], Node]] = {
    "tan": lambda a: apply("sin", a) / apply("cos", a),
    "arctan": lambda a: apply("arctan2", a, 1),
    "arcsin": lambda a: apply("arctan2", a, _cathetus(a)),
    "arccos": lambda a: apply("arctan2", _cathetus(a), a),
    "sinh": _sinh,
    "cosh": lambda a: 0.5 * (apply("exp", a) + apply("exp", -a)),
    "tanh": _tanh,
    "erf": lambda a: apply("erf", a, apply("exp", -(a**2))),
    "arcsinh": _arcsinh,
    "arccosh": lambda a: apply("log1p", a - 1 + apply("sqrt", a - 1) * apply("sqrt", a + 1)),
    "arctanh": lambda a: 0.5 * (apply("log1p", a) - apply("log1p", -a)),
}


def _lowered(roots: Sequence[Node]) -> list[Node]:
    done: dict[Node, Node] = {}
    nodes = in_order(roots)
    bases = {n.operands[0] for n in nodes if n.operation == "pow" and n.operands[1].names}
    for node in nodes:
        operands = [done[operand] for operand in node.operands]
        if node.operation in _LOWERED:
            done[node] = _LOWERED[node.operation](*operands)
        elif node.operation == "log" and node.operands[0] in bases:  # The power has computed it.
            is_negative = apply("less", *operands, 0)
            done[node] = apply("where", is_negative, math.nan, apply("log_of_size", *operands))
        else:
            is_same = all(map(operator.is_, operands, node.operands))
            done[node] = node if is_same else apply(node.operation, *operands)
    return [done[root] for root in roots]


def _as_product(node: Node, parts: list[tuple[Node, Node]]) -> tuple[Node, Node]:
    """The node as a single number times what varies with x (or `ONE`), in the tape's operations.

    Factors that need no x are thus multiplied once, and not once for each row.
    """
    operation = node.operation
    if not parts:
        return (ONE, node) if node.varies else (node, ONE)
    (s, u), (t, v) = parts[0], parts[-1]
    if operation == "neg":
        return s * -1, u
    if operation == "mul":
        return s * t, u * v
    if operation == "div":
        return s / t, _filled(ONE, u) / v if v is not ONE else u
    if operation in ("add", "sub"):
        return _sum(s, u, t if operation == "add" else t * -1, v)
    if operation == "pow" and t.operation == "number" and v is ONE:
        if t.value % 1 == 0 and abs(t.value) <= _MOST_MULTIPLIED:
            if abs(t.value) > _MOST_SPLIT and u is not ONE:
                s, u = ONE, _filled(s, u)
            s, u = _multiplied(s, int(abs(t.value))), _multiplied(u, int(abs(t.value)))
            return (s, u) if t.value > 0 else (1 / s, u if u is ONE else _filled(ONE, ONE) / u)
        if t.value % 1 == 0.5 and -3 < t.value < 3:
            root = _as_product(apply("sqrt", node.operands[0]), parts[:1])
            return _as_product(apply("pow", node, 2 * t.value), [root, (t * 2, ONE)])
    if operation == "pow":
        logarithm = _as_product(apply("log_of_size", node.operands[0]), parts[:1])
        operation, parts = "power", [*parts, logarithm]
    if operation == "log_of_size" and s.names and u is not ONE and not u.names:
        # The logarithm of each row then stays the same from step to step.
        return _sum(apply(operation, s), ONE, ONE, apply(operation, u))
    if all(varying is ONE for _, varying in parts):
        return apply(operation, *(factor for factor, _ in parts)), ONE
    return ONE, apply(operation, *(_filled(*part) for part in parts))


def _sum(s: Node, u: Node, t: Node, v: Node) -> tuple[Node, Node]:
    if u is v:
        return apply("combine", s, t, ONE, ONE), u
    if u is ONE or v is ONE:
        return ONE, apply("affine", *((v, v, t, s) if u is ONE else (u, u, s, t)))
    return ONE, apply("combine", u, v, s, t)


def _multiplied(node: Node, power: int) -> Node:
    if power == 1:
        return node
    half = _multiplied(node, power // 2)
    return half * half * node if power % 2 else half * half


def _filled(factor: Node, varying: Node) -> Node:
    """The product as a register."""
    if varying is ONE:
        return apply("broadcast", column(0), column(0), factor)
    return varying if factor is ONE else apply("affine", varying, varying, factor, ZERO)


def _assign_registers(
    vectors: list[Node], kept: set[Node], places: dict[Node, int], end: int
) -> int:
    """Place each result in a register that is no longer needed, and return the memory's size."""
    last_use = {operand: node for node in vectors for operand in node.operands}
    spare: list[int] = []
    for node in vectors:
        places[node] = spare.pop() if spare else end
        end = max(end, places[node] + machine.BLOCK)
        for operand in dict.fromkeys(node.operands):
            is_done = last_use[operand] is node and operand not in kept
            if is_done and operand.operands and operand.varies:
                spare.append(places[operand])
    return end


def _instruction(node: Node, places: dict[Node, int]) -> list[int]:
    operands = [places[operand] for operand in node.operands]
    return [_CODES[node.operation], places[node], *operands, *operands[:1] * (4 - len(operands))]
