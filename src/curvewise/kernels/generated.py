"""Machine code for one tape, which linearises a curve's rows with all its sums in registers.

It does the operations of `linearising.linearise` in the same order, so the two agree to the last
bit, and a fit may change from one to the other at any time. LLVM adapts the instructions to the
processor that Numba compiles for.
"""

import itertools
from functools import partial
from typing import Any

from llvmlite import binding, ir
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from curvewise.kernels.lanes import Index, Lanes, Variable, each
from curvewise.kernels.linearising import DEVIANCE, NEIGHBOURS, PRODUCTS, add_neighbours
from curvewise.kernels.simd import WIDTH, Simd, broadcast, emitter, emitting, fused, shuffled
from curvewise.kernels.tape import BLOCK, ON_VECTORS, OPERATIONS

# The sums of products of more columns would not stay in registers, and take long to compile.
_MOST_COLUMNS, _MOST_INSTRUCTIONS = 12, 400
# Rows that are computed together. One vector alone would keep waiting for its own last result.
_TOGETHER = 4 * WIDTH
_NUMBERS, _INDEX = ir.DoubleType().as_pointer(), ir.IntType(64)
# Machine code lives as long as the engine that made it.
_engines: list[Any] = []


def generate(code: Any, outputs: Any, layout: Any, size: int, is_weighted: bool) -> int:
    """The address of the function for the first `size` derivatives, or 0 if there can be none.

    It takes the tape's memory from the job's lane on, the lines of rows, their length, the count
    of rows, and the sums to write.
    """
    lines = code[layout[0] : outputs[layout[3] or size, 1]]
    if size >= _MOST_COLUMNS or len(lines) > _MOST_INSTRUCTIONS:
        return 0
    if (lines[:, 0] >= len(ON_VECTORS)).any():
        return 0
    module = ir.Module()
    kinds = [_NUMBERS, _NUMBERS, _INDEX, _INDEX, _NUMBERS]
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), kinds), "linearise")
    builder = ir.IRBuilder(function.append_basic_block())
    function.args[-1].add_attribute("noalias")
    given: Any = [Index(a) if a.type == _INDEX else Lanes(a, []) for a in function.args]
    columns = partial(_columns, lines.tolist(), outputs.tolist(), layout.tolist(), size, *given[:3])
    with emitting(builder):
        _add_up(columns, size, is_weighted, *given[3:])
    builder.ret_void()
    return _compile(str(module))


def _columns(
    lines: list[list[int]],
    outputs: list[list[int]],
    layout: list[int],
    size: int,
    memory: Lanes,
    data: Lanes,
    length: Index,
    row: Index,
    is_weighted: bool,
) -> list[Simd]:
    """The weighted slopes and residuals, and then the two factors of the deviances, if any."""
    values = {layout[1] + i * BLOCK: data.load(length * (2 + i) + row) for i in range(layout[4])}
    # Other constants may be a likelihood's own parameters, which change from call to call.
    values[layout[1] - WIDTH * (layout[0] + 1)] = broadcast(1.0)

    def at(place: int) -> Simd:
        return values[place] if place in values else memory.number(place)

    for operation, target, *operands in lines:
        values[target] = ON_VECTORS[OPERATIONS[operation]](*map(at, operands))
    weight = data.load(row) if is_weighted else broadcast(1.0)
    (curve, factor), *slopes = ((at(u), at(s)) for *_, s, u in outputs[: size + 1])
    columns = [u * s * weight for u, s in slopes]
    columns.append(fused(curve, -factor, data.load(length + row)) * weight)
    *_, factor, register = outputs[layout[3]]
    return [*columns, at(register) * at(factor), weight] if layout[3] else columns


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
