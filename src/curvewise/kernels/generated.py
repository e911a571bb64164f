"""Machine code for one tape, which linearises a curve's rows with all its sums in registers.

It does the operations of `linearising.linearise` in the same order, so the two agree to the last
bit, and a fit may change from one to the other at any time. LLVM adapts the instructions to the
processor that Numba compiles for.
"""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import binding, ir
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from curvewise.kernels.lanes import Index, Lanes, Variable, cases, each
from curvewise.kernels.linearising import DEVIANCE, NEIGHBOURS, PRODUCTS, add_neighbours
from curvewise.kernels.simd import WIDTH, Simd, broadcast, emitter, emitting, fused, shuffled
from curvewise.kernels.tape import (
    BLOCK,
    COLUMNS,
    DEVIANCE_OUTPUT,
    FIRST_COSTLY,
    ON_VECTORS,
    OPERATIONS,
    SCALARS,
    X_PLACE,
)

# The sums of products of more columns would not stay in registers, and take long to compile.
_MOST_COLUMNS, _MOST_INSTRUCTIONS = 12, 400
# Rows that are computed together. One vector alone would keep waiting for its own last result.
_TOGETHER = 4 * WIDTH
_NUMBERS, _INDEX = ir.DoubleType().as_pointer(), ir.IntType(64)
# Machine code lives as long as the engine that made it.
_engines: list[Any] = []


def generate(
    code: Any, outputs: Any, layout: Any, constants: Any, size: int, is_weighted: bool
) -> tuple[int, int]:
    """The end of the layout for the first `size` derivatives, or zeros if there can be no code.

    The function takes the tape's memory from the job's lane on, the lines of rows, their length,
    the count of rows, how often it has seen these rows, and the sums to write.
    """
    lines = code[layout[SCALARS] : outputs[layout[DEVIANCE_OUTPUT] or size, 1]]
    is_small = size < _MOST_COLUMNS and len(lines) <= _MOST_INSTRUCTIONS
    if not is_small or (lines[:, 0] >= len(ON_VECTORS)).any():
        return 0, 0
    module = ir.Module()
    kinds = [_NUMBERS, _NUMBERS, _INDEX, _INDEX, _INDEX, _NUMBERS]
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), kinds), "linearise")
    builder = ir.IRBuilder(function.append_basic_block())
    function.args[0].add_attribute("noalias")
    given: Any = (Index(a) if a.type == _INDEX else Lanes(a, []) for a in function.args)
    memory, data, length, count, seen, sums = given
    rows = _Rows(lines.tolist(), layout.tolist(), len(constants), memory, data, length)
    with emitting(builder):
        for _ in cases(seen, [0] if rows.kept else []):
            for row in each(0, count, WIDTH):
                rows.run(row, is_keeping=True)
        _add_up(partial(rows.columns, outputs.tolist(), size), size, is_weighted, count, sums)
    builder.ret_void()
    return _compile(str(module)), len(rows.kept)


class _Rows:
    """Runs a tape's `lines` on rows. Costly results that no parameter changes are `kept`."""

    def __init__(
        self, lines: Any, layout: Any, constants: int, memory: Lanes, data: Lanes, length: Index
    ) -> None:
        self.lines, self.layout = lines, layout
        self.memory, self.data, self.length = memory, data, length
        self.x = range(layout[X_PLACE], layout[X_PLACE] + layout[COLUMNS] * BLOCK, BLOCK)
        self.one = layout[X_PLACE] - WIDTH * (layout[SCALARS] + 1)
        is_fixed = dict.fromkeys([*self.x, *(self.one - WIDTH * j for j in range(constants))], True)
        self.kept: list[int] = []
        for line, (operation, target, *operands) in enumerate(lines):
            is_fixed[target] = all(map(is_fixed.get, operands))
            if is_fixed[target] and operation >= FIRST_COSTLY:
                self.kept.append(line)

    def columns(self, outputs: Any, size: int, row: Index, is_weighted: bool) -> list[Simd]:
        """The weighted slopes and residuals, and then the two factors of the deviances, if any."""
        at, weight = self.run(row), self.data.load(row) if is_weighted else broadcast(1.0)
        (curve, factor), *slopes = ((at(u), at(s)) for *_, s, u in outputs[: size + 1])
        columns = [u * s * weight for u, s in slopes]
        columns.append(fused(curve, -factor, self.data.load(self.length + row)) * weight)
        *_, factor, register = outputs[self.layout[DEVIANCE_OUTPUT]]
        return (
            [*columns, at(register) * at(factor), weight]
            if self.layout[DEVIANCE_OUTPUT]
            else columns
        )

    def run(self, row: Index, is_keeping: bool = False) -> Callable[[int], Simd]:
        """Returns the value at each place. LLVM drops whatever is not used."""
        places = [self.length * (2 + i) + row for i in range(len(self.x) + len(self.kept))]
        values = dict(zip(self.x, map(self.data.load, places), strict=False))
        kept = dict(zip(self.kept, places[len(self.x) :], strict=True))
        # Other constants may be a likelihood's own parameters, which change from call to call.
        values[self.one] = broadcast(1.0)

        def at(place: int) -> Simd:
            return values[place] if place in values else self.memory.number(place)

        for line, (operation, target, *operands) in enumerate(self.lines):
            if line in kept and not is_keeping:
                values[target] = self.data.load(kept[line])
            elif not is_keeping or line <= self.kept[-1]:
                values[target] = ON_VECTORS[OPERATIONS[operation]](*map(at, operands))
                if line in kept:
                    self.data.store(kept[line], values[target])
        return at


def _add_up(columns_at: Any, size: int, is_weighted: bool, count: Index, sums: Lanes) -> None:
    upper = itertools.combinations_with_replacement(range(size + 1), 2)
    pairs = {PRODUCTS + j * (size + 1) + k: (j, k) for j, k in upper}
    pairs[DEVIANCE] = size + 1, size + 2
    earlier, totals = Variable(0.0), {place: Variable(0.0) for place in (NEIGHBOURS, *pairs)}

    def add_rows(row: Index, width: int, is_weighted: bool) -> None:
        with emitting(emitter.builder, width):
            wide = columns_at(row, is_weighted)
        for first in range(0, width, WIDTH):
            columns = [shuffled(whole, whole, list(range(first, first + WIDTH))) for whole in wide]
            add_neighbours(totals[NEIGHBOURS], earlier, columns[size])
            for place, (j, k) in pairs.items():
                if k < len(columns):
                    totals[place].value = fused(columns[j], columns[k], totals[place].value)

    most = count.rounded_down(_TOGETHER)
    for row in each(0, most, _TOGETHER):
        add_rows(row, _TOGETHER, is_weighted)
    # The last vector may be padded with rows of no weight.
    for row in each(most, count, WIDTH):
        add_rows(row, WIDTH, is_weighted=True)
    for place, total in totals.items():
        sums.store(place * WIDTH, total.value)


@global_compiler_lock
def _compile(text: str) -> int:
    triple, cpu, features = cpu_target.target_context.codegen().magic_tuple()
    machine = binding.Target.from_triple(triple).create_target_machine(cpu, features, 2, jit=True)
    module = binding.parse_assembly(text)
    passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(1))
    passes.getModulePassManager().run(module, passes)
    _engines.append(engine := binding.create_mcjit_compiler(module, machine))
    engine.finalize_object()
    return engine.get_function_address("linearise")
