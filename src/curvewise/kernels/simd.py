"""Eight float64 numbers that kernels treat as one, in whatever vector registers there are.

Loops that the compiler vectorises by itself spend longer on their checks and remainders than on
a few dozen rows. `+ - * /` work lane by lane, and a plain number stands for eight of itself.
Called from Python while `emitting`, the same operations write their instructions, on `Symbol`s.
"""

import itertools
import operator
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 8
Simd: TypeAlias = Any

_LANE, _WHOLE = ir.IntType(32), ir.IntType(64)


class _SimdType(types.Type):
    def __init__(self) -> None:
        super().__init__("Simd")


SIMD = _SimdType()
register_model(_SimdType)(
    lambda manager, kind: models.PrimitiveModel(
        manager, kind, ir.VectorType(ir.DoubleType(), WIDTH)
    )
)

# The `builder` and `width` of the code that this thread is emitting, and the `mask` of its lanes.
emitter: Any = threading.local()


@contextmanager
def emitting(builder: Any, width: int = WIDTH) -> Iterator[None]:
    # Otherwise the vectors that it spills straddle cache lines, and now and then pages.
    builder.function.attributes.alignstack = 8 * WIDTH
    builder.function.attributes.add("nounwind")  # llvmlite leaves out an alignment on its own.
    outer = dict(vars(emitter))
    emitter.builder, emitter.width, emitter.mask = builder, width, None
    try:
        yield
    finally:
        vars(emitter).update(outer)


def _vectors(element: Any = None) -> Any:
    return ir.VectorType(element or ir.DoubleType(), emitter.width)


def _instruction(name: str, *before: str) -> Any:
    return lambda *operands: Symbol(
        getattr(emitter.builder, name)(*before, *map(widened, operands))
    )


class Symbol:
    """A vector in the code that is being emitted. A comparison gives a mask, for `& | ~`."""

    def __init__(self, value: Any) -> None:
        self.value = value

    __add__, __radd__ = (_instruction("fadd"),) * 2
    __mul__, __rmul__ = (_instruction("fmul"),) * 2
    __sub__, __truediv__, __neg__ = map(_instruction, ("fsub", "fdiv", "fneg"))
    __and__, __or__ = map(_instruction, ("and_", "or_"))
    # As among plain numbers, NaN satisfies only the last of these.
    __lt__, __le__, __gt__, __ge__, __eq__ = (
        _instruction("fcmp_ordered", test) for test in ("<", "<=", ">", ">=", "==")
    )
    __ne__ = _instruction("fcmp_unordered", "!=")

    def __rsub__(self, other: float) -> Simd:
        return broadcast(other) - self

    def __rtruediv__(self, other: float) -> Simd:
        return broadcast(other) / self

    def __invert__(self) -> Simd:
        return Symbol(emitter.builder.xor(self.value, widened(True)))

    def __abs__(self) -> Simd:
        return magnitude(self)

    def __bool__(self) -> bool:
        raise TypeError("Lanes may differ. Choose between values with `where`, or use `when`.")


def widened(value: Any) -> Any:
    """LLVM's vector for a symbol, or for a number or truth that all the lanes share."""
    if isinstance(value, bool):
        return _vectors(cgutils.bool_t)([value] * emitter.width)
    if isinstance(value, int | float):
        return _vectors()([float(value)] * emitter.width)
    value = value.value if isinstance(value, Symbol) else value
    if not isinstance(value.type, ir.VectorType):
        value = emitter.builder.insert_element(ir.VectorType(value.type, 1)(None), value, _LANE(0))
    if value.type.count == emitter.width:
        return value
    return shuffled(Symbol(value), Symbol(value), [0] * emitter.width).value


def shuffled(first: Simd, second: Simd, lanes: list[int]) -> Simd:
    """The vector of these lanes, counted through the first vector and on through the second."""
    order = ir.VectorType(_LANE, len(lanes))(lanes)
    return Symbol(emitter.builder.shuffle_vector(first.value, second.value, order))


def vector_at(numbers: Any, place: Any) -> Any:
    builder = emitter.builder
    return builder.bitcast(builder.gep(numbers, [place]), _vectors().as_pointer())


def _lowering(function: Callable[..., Simd]) -> Callable[..., Any]:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        with emitting(builder):
            return function(*map(Symbol, arguments)).value

    return generate


def _for_kernels(function: Callable[..., Simd], count: int, result: Any = SIMD) -> Any:
    """Let kernels call a function of `count` symbols."""
    typers = {
        1: lambda a: result,
        2: lambda a, b: result,
        3: lambda a, b, c: result,
        4: lambda a, b, c, d: result,
    }
    type_callable(function)(lambda _context: typers[count])
    lower_builtin(function, *[types.Any] * count)(_lowering(function))
    return function


def _native(name: str, count: int) -> Any:
    def call(*operands: Simd) -> Simd:
        builder, kind = emitter.builder, ir.FunctionType(_vectors(), [_vectors()] * count)
        full_name = f"llvm.{name}.v{emitter.width}f64"
        function = cgutils.get_or_insert_function(builder.module, kind, full_name)
        return Symbol(builder.call(function, list(map(widened, operands))))

    return _for_kernels(call, count)


def totals(vectors: list[Simd]) -> Simd:
    """The sum over the lanes of each of eight vectors, as the lanes of one."""
    gap = WIDTH // 2
    while gap:
        near = [lane - gap + WIDTH if lane & gap else lane for lane in range(WIDTH)]
        pairs = zip(vectors[:gap], vectors[gap:], strict=True)
        vectors = [shuffled(*two, near) + shuffled(*two, [i + gap for i in near]) for two in pairs]
        gap //= 2
    return vectors[0]


def _total(value: Simd) -> Simd:
    for gap in (4, 2, 1):
        value = value + shuffled(value, value, [lane ^ gap for lane in range(WIDTH)])
    return Symbol(emitter.builder.extract_element(value.value, _LANE(0)))


def _on_bits(name: str, value: Simd, other: Any) -> Simd:
    builder, bits = emitter.builder, _vectors(_WHOLE)
    other = bits([other] * emitter.width) if isinstance(other, int) else widened(other)
    operands = (builder.bitcast(each, bits) for each in (widened(value), other))
    return Symbol(builder.bitcast(getattr(builder, name)(*operands), _vectors()))


def bits_up(value: Simd) -> Simd:
    """Move the lowest bits to the exponent's place."""
    return _on_bits("shl", value, 52)


def bits_down(value: Simd, marker: float) -> Simd:
    """Move the exponent to the lowest bits of the `marker`."""
    return _on_bits("or_", _on_bits("lshr", value, 52), marker)


def maximum(first: Simd, second: Simd) -> Simd:
    """As Python's `max`: the first, if either is NaN."""
    return where(second > first, second, first)


def minimum(first: Simd, second: Simd) -> Simd:
    return where(second < first, second, first)


where = _instruction("select")
broadcast = _for_kernels(lambda value: Symbol(widened(value)), 1)
total = _for_kernels(_total, 1, types.float64)
# Both are a * b + c, rounded once. Where the processor has no such instruction, the first rounds
# twice, and the second calls a routine that is hundreds of times slower.
fused, always_fused = _native("fmuladd", 3), _native("fma", 3)
root = _native("sqrt", 1)
magnitude = _native("fabs", 1)
nearest = _native("rint", 1)
floor = _native("floor", 1)
if_less = _for_kernels(lambda x, y, yes, no: where(x < y, yes, no), 4)


def _define_arithmetic(function: Any) -> None:
    type_callable(function)(lambda _context: lambda a, b: SIMD if SIMD in (a, b) else None)
    for pair in itertools.product((SIMD, types.float64), repeat=2):
        if SIMD in pair:
            lower_builtin(function, *pair)(_lowering(function))


for _function in (operator.add, operator.sub, operator.mul, operator.truediv):
    _define_arithmetic(_function)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    with emitting(builder):
        return vector_at(data, arguments[1])


@intrinsic
def load(_context: Any, array: Any, place: Any) -> Any:
    """The lanes that start at a place in a contiguous array, counted as if it were flat."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return SIMD(array, types.int64), generate


@intrinsic
def store(_context: Any, array: Any, place: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.void(array, types.int64, SIMD), generate
