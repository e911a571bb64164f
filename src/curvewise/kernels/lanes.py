"""Functions that do one job in each SIMD lane, with loops, arrays and branches.

Such a function is plain Python on `Symbol`s. It runs once, when a kernel that calls it compiles,
and what it does is recorded as instructions. Lanes cannot take different branches, so a branch is
a mask, and a store changes only the lanes that the mask admits. See Pharr and Mark (2012), "ispc: A
SPMD compiler for high-performance CPU programming", Innovative Parallel Computing.

    for j in each(size):              a loop, which all lanes share
        with when(step[j] < 0.0):     skipped if no lane is admitted
            step[j] = 0.0

A value that is computed inside a loop or a branch leaves it only through an array or `Variable`.
"""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, type_callable

from curvewise.kernels.simd import (
    SIMD,
    WIDTH,
    Simd,
    Symbol,
    broadcast,
    emitter,
    emitting,
    vector_at,
    widened,
)

# Which lanes are meant. Kernels see it as an integer, with a bit for each.
Mask: TypeAlias = Any

_WHOLE = ir.IntType(64)


def _whole(value: "int | Index") -> Any:
    return _WHOLE(value) if isinstance(value, int) else value.value


def _on_indices(name: str) -> Callable[..., "Index"]:
    return lambda *operands: Index(getattr(emitter.builder, name)(*map(_whole, operands)))


class Index:
    """An integer in the code that is being emitted, which all lanes share."""

    def __init__(self, value: Any) -> None:
        self.value = value

    __add__, __radd__, __sub__, __mul__, __rmul__ = map(
        _on_indices, ("add", "add", "sub", "mul", "mul")
    )

    def at_most(self, limit: "Index") -> "Index":
        is_less = emitter.builder.icmp_signed("<", self.value, limit.value)
        return Index(emitter.builder.select(is_less, self.value, limit.value))

    def rounded_down(self, power_of_two: int) -> "Index":
        return Index(emitter.builder.and_(self.value, _WHOLE(-power_of_two)))

    def as_number(self) -> Simd:
        return broadcast(emitter.builder.sitofp(self.value, ir.DoubleType()))

    def as_mask(self) -> Mask:
        bits = emitter.builder.trunc(self.value, ir.IntType(emitter.width))
        return Symbol(emitter.builder.bitcast(bits, widened(True).type))


class Lanes:
    """A contiguous array of vectors. Its `shape` leaves out the axis of lanes, which is last."""

    def __init__(self, numbers: Any, shape: list[Index]) -> None:
        self.numbers, self.shape = numbers, shape

    def __getitem__(self, key: Any) -> Any:
        place, shape = self._find(key)
        if shape:
            return Lanes(emitter.builder.gep(self.numbers, [_whole(place)]), shape)
        return self.load(place)

    def __setitem__(self, key: Any, value: Simd) -> None:
        place = self._find(key)[0]
        if emitter.mask is not None:
            value = emitter.builder.select(*map(widened, (emitter.mask, value, self.load(place))))
        self.store(place, value)

    def _find(self, key: Any) -> tuple[Any, list[Index]]:
        indices = key if isinstance(key, tuple) else (key,)
        place = indices[0]
        for axis, length in enumerate(self.shape[1:], 1):
            place = place * length + (indices[axis] if axis < len(indices) else 0)
        return place * emitter.width, self.shape[len(indices) :]

    def load(self, place: Any) -> Simd:
        """The vector that starts at any number, counted as if the array were flat."""
        return Symbol(emitter.builder.load(vector_at(self.numbers, _whole(place)), align=8))

    def number(self, place: Any) -> Simd:
        """That number alone, in all lanes."""
        return broadcast(emitter.builder.load(emitter.builder.gep(self.numbers, [_whole(place)])))

    def store(self, place: Any, value: Simd) -> None:
        """The reverse of `load`. It takes no notice of the mask."""
        emitter.builder.store(widened(value), vector_at(self.numbers, _whole(place)), align=8)


class Variable:
    """A vector that may change in a loop."""

    def __init__(self, start: Simd) -> None:
        self._place = cgutils.alloca_once_value(emitter.builder, widened(start))

    @property
    def value(self) -> Simd:
        return Symbol(emitter.builder.load(self._place))

    @value.setter
    def value(self, value: Simd) -> None:
        emitter.builder.store(widened(value), self._place)


def each(*limits: Any) -> Iterator[Index]:
    """The loop over a rising `range`. Python runs its body once, to record it."""
    start, stop, step = (0, *limits, 1) if len(limits) == 1 else (*limits, 1)[:3]
    with cgutils.for_range_slice(emitter.builder, *map(_whole, (start, stop, step))) as (index, _):
        yield Index(index)


def cases(choice: Index, options: Iterable[int]) -> Iterator[int]:
    """Record a body for each of the options. Only the one that equals `choice` will run."""
    builder = emitter.builder
    end = builder.append_basic_block()
    switch = builder.switch(choice.value, end)
    for option in options:
        builder.position_at_end(builder.append_basic_block())
        switch.add_case(option, builder.block)
        yield option
        builder.branch(end)
    builder.position_at_end(end)


@contextmanager
def when(condition: Mask) -> Iterator[None]:
    builder, outer = emitter.builder, emitter.mask
    emitter.mask = condition if outer is None else outer & condition
    with builder.if_then(builder.icmp_unsigned("!=", _bits(emitter.mask), _WHOLE(0))):
        yield
    emitter.mask = outer


def fold(function: Callable[[Simd, Simd], Simd], start: Simd, terms: Iterable[Simd]) -> Simd:
    """`functools.reduce`, for terms that come from a loop over `each`."""
    result = Variable(start)
    for term in terms:
        result.value = function(result.value, term)
    return result.value


sum_of = functools.partial(fold, operator.add, 0.0)
all_of = functools.partial(fold, operator.and_, True)


def _bits(mask: Mask) -> Any:
    builder = emitter.builder
    return builder.zext(builder.bitcast(widened(mask), ir.IntType(emitter.width)), _WHOLE)


def traced(function: Callable[..., Any], width: int = WIDTH, result: type = int) -> Any:
    """A function on lanes as one that kernels call. It returns a `Mask`, or else None.

    With a `width` of 1 it does a single job, on arrays that have no axis of lanes, and its `result`
    may be a float.
    """

    def symbol(context: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Array):
            array = context.make_array(kind)(context, emitter.builder, value)
            shape = cgutils.unpack_tuple(emitter.builder, array.shape)
            return Lanes(array.data, list(map(Index, shape[: -1 if width > 1 else None])))
        if isinstance(kind, types.UniTuple):
            return list(map(Index, cgutils.unpack_tuple(emitter.builder, value)))
        return Symbol(widened(value)) if kind in (SIMD, types.float64) else Index(value)

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        with emitting(builder, width):
            value = function(*map(functools.partial(symbol, context), signature.args, given))
            if result is float:
                return builder.extract_element(value.value, _WHOLE(0))
            return _bits(False if value is None else value)

    like_function = functools.wraps(function)
    name = like_function(lambda *_: None)
    type_callable(name)(lambda _context: like_function(lambda *_: numba.typeof(result())))
    lower_builtin(name, types.VarArg(types.Any))(generate)
    return name


@traced
def clear(array: Lanes, vectors: Index) -> None:
    for i in each(vectors):
        array.store(i * WIDTH, 0.0)


def _read_lane(target: Lanes, start: Index, source: Lanes, lane: Index, count: Index) -> None:
    for i in each(count):
        target.store(start + i, source.load(i * WIDTH + lane))


def _write_lane(target: Lanes, lane: Index, source: Lanes, start: Index, count: Index) -> None:
    for i in each(count):
        target.store(i * WIDTH + lane, source.load(start + i))


# These copy `count` numbers between a lane and a plain array. Both are counted as if flat.
read_lane, write_lane = traced(_read_lane, width=1), traced(_write_lane, width=1)


@intrinsic
def call_generated(_context: Any, address: Any, arguments: Any) -> Any:
    """Call the function at an address with a tuple, whose arrays it takes as pointers."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        values = cgutils.unpack_tuple(builder, given[1])
        for index, kind in enumerate(arguments):
            if isinstance(kind, types.Array):
                values[index] = context.make_array(kind)(context, builder, values[index]).data
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(given[0], kind.as_pointer()), values)

    return types.void(address, arguments), generate


@intrinsic
def carve(_context: Any, room: Any, start: Any, shape: Any) -> Any:
    """An array at a place in another, and the next place that starts a vector.

    It is for kernels that borrow, and so cannot `reshape`.
    """
    kind = types.Array(types.float64, len(shape), "C")
    result = types.Tuple([kind, types.int64])

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        data = context.make_array(room)(context, builder, given[0]).data
        array, lengths = context.make_array(kind)(context, builder), given[2]
        lengths, strides = cgutils.unpack_tuple(builder, lengths), [_WHOLE(8)]
        for length in reversed(lengths):
            strides.insert(0, builder.mul(strides[0], length))
        data = builder.gep(data, [given[1]])
        context.populate_array(
            array, data=data, shape=lengths, strides=strides[1:], itemsize=strides[-1], meminfo=None
        )
        end = builder.add(given[1], builder.lshr(strides[0], _WHOLE(3)))
        end = builder.and_(builder.add(end, _WHOLE(WIDTH - 1)), _WHOLE(-WIDTH))
        return context.make_tuple(builder, result, [array._getvalue(), end])

    return result(room, types.int64, types.UniTuple(types.int64, len(shape))), generate
