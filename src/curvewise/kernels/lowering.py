"""Short ways from Numba's typed code to LLVM's, for what every kernel is full of.

The time to compile goes with the number of instructions written. Numba writes dozens for an index
or a `range`, and compiles whole functions for each use of `min` or `np.empty` with new types. The
meaning is the same here, and all else is left to Numba.
"""

import functools
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, lowering
from numba.extending import intrinsic

_WHOLE = ir.IntType(64)


@functools.cache
def operator_signature(typing: Any, function: Any, arguments: tuple[Any, ...]) -> Any:
    """Numba would try every overload of `+` again at each `+`, in each round of inference."""
    return typing.resolve_function_type(function, arguments, {})


class Lower(lowering.Lower):
    def lower_expr(self, result: Any, expr: Any) -> Any:
        if expr.op in ("getitem", "static_getitem"):
            index = expr.index if expr.op == "getitem" else expr.index_var
            if index and (address := self._address(expr.value, index)):
                kind = self.typeof(expr.value.name).dtype
                return self.context.cast(self.builder, self.builder.load(address), kind, result)
        elif expr.op in ("getiter", "iternext"):
            kind = self.typeof(expr.value.name)
            if isinstance(kind, types.RangeType | types.RangeIteratorType):
                step = _begin_range if isinstance(kind, types.RangeType) else _next_in_range
                blank = self.context.get_constant_undef(result)
                return step(self.builder, self.loadvar(expr.value.name), blank)
        return super().lower_expr(result, expr)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        if address := self._address(array, index):
            return self.builder.store(self._cast_var(value, self.typeof(array.name).dtype), address)
        return super().lower_setitem(array, index, value, signature)

    def lower_binop(self, result: Any, expr: Any, operation: Any) -> Any:
        typing, signature = self.context.typing_context, self.fndesc.calltypes[expr]
        function = typing.resolve_value_type(operation)
        chosen = operator_signature(typing, function, signature.args)
        operands = tuple(map(self._cast_var, (expr.lhs, expr.rhs), signature.args))
        value = self.context.get_function(function, chosen)(self.builder, operands)
        return self.context.cast(self.builder, value, signature.return_type, result)

    def post_lower(self) -> None:
        """Unrolling loops of unknown length doubles their code, and few of them gain from it."""
        super().post_lower()
        if not hasattr(self.function, "is_unrolled"):  # See `loops.unrolled_loops`.
            loop = self.module.add_metadata([])
            loop.operands = loop, self.module.add_metadata(["llvm.loop.unroll.runtime.disable"])
            for block in self.function.blocks:
                if block.is_terminated and block.terminator.opname == "br":
                    block.terminator.set_metadata("llvm.loop", loop)

    def _address(self, array: Any, index: Any) -> Any:
        """That of one number in a contiguous array, or None for any other indexing."""
        builder, kind, axes = self.builder, self.typeof(array.name), _parts(self.typeof(index.name))
        if config.BOUNDSCHECK or not (
            isinstance(kind, types.Array)
            and isinstance(kind.dtype, types.Float | types.Integer)
            and (kind.layout, kind.ndim) == ("C", len(axes))
            and all(isinstance(axis, types.Integer) for axis in axes)
        ):
            return None
        fields = self.loadvar(array.name)
        position = self.context.data_model_manager[kind].get_field_position
        places = _cast_all(self.context, builder, self.loadvar(index.name), axes, types.int64)
        flat = None
        for axis, place in enumerate(places):
            length = builder.extract_value(fields, [position("shape"), axis])
            if axes[axis].signed:
                is_negative = builder.icmp_signed("<", place, _WHOLE(0))
                place = builder.select(is_negative, builder.add(place, length), place)
            flat = builder.add(builder.mul(flat, length), place) if axis else place
        return builder.gep(builder.extract_value(fields, position("data")), [flat])


def _begin_range(builder: Any, limits: Any, iterator: Any) -> Any:
    start, stop, step = cgutils.unpack_tuple(builder, limits, 3)
    for field, value in enumerate((cgutils.alloca_once_value(builder, start), stop, step)):
        iterator = builder.insert_value(iterator, value, field)
    return iterator


def _next_in_range(builder: Any, iterator: Any, pair: Any) -> Any:
    """The next index, and whether it is still in the range."""
    counter, stop, step = cgutils.unpack_tuple(builder, iterator, 3)
    index, compare = builder.load(counter), builder.icmp_signed
    builder.store(builder.add(index, step, flags=["nsw"]), counter)
    is_rising = compare(">", step, step.type(0))
    is_within = builder.select(is_rising, compare("<", index, stop), compare(">", index, stop))
    return builder.insert_value(builder.insert_value(pair, index, 0), is_within, 1)


def _extreme(beats: Any) -> Any:
    """`min` or `max` of several numbers. As in Python, a NaN wins only if it comes first."""

    @intrinsic
    def extreme(typing: Any, *kinds: Any) -> Any:
        kind = typing.unify_types(*map(types.unliteral, kinds))

        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            compare = context.get_function(beats, types.boolean(kind, kind))
            best, *others = _cast_all(context, builder, arguments[0], kinds, kind)
            for other in others:
                best = builder.select(compare(builder, (other, best)), other, best)
            return best

        return (kind(types.StarArgTuple(kinds)), generate) if len(kinds) > 1 else None

    return extreme


def _allocation(is_zeroed: bool) -> Any:
    @intrinsic
    def allocate(_typing: Any, shape: Any, dtype: Any = None) -> Any:
        kind = types.Array(getattr(dtype, "dtype", types.float64), len(_parts(shape)), "C")

        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            lengths = _cast_all(context, builder, arguments[0], _parts(shape), types.int64)
            strides = [item := _WHOLE(np.dtype(kind.dtype.name).itemsize)]
            for length in reversed(lengths):
                strides.insert(0, builder.mul(strides[0], length))
            size = strides.pop(0)
            signs = functools.reduce(builder.or_, lengths, size)
            with cgutils.if_unlikely(builder, cgutils.is_neg_int(builder, signs)):
                context.call_conv.return_user_exc(builder, ValueError, ("A size is negative.",))
            memory = context.nrt.meminfo_alloc_aligned(builder, size, 32)
            array = context.make_array(kind)(context, builder)
            data = builder.bitcast(context.nrt.meminfo_data(builder, memory), array.data.type)
            if is_zeroed:
                cgutils.memset(builder, data, size, 0)
            context.populate_array(
                array, data=data, shape=lengths, strides=strides, itemsize=item, meminfo=memory
            )
            return array._getvalue()

        return kind(shape, dtype or types.Omitted(None)), generate

    return allocate


def _parts(kind: Any) -> Any:
    return kind if isinstance(kind, types.BaseTuple) else [kind]


def _cast_all(context: Any, builder: Any, value: Any, kinds: Any, to: Any) -> list[Any]:
    """An integer, or the numbers of a tuple, in one type."""
    values = [value] if isinstance(value.type, ir.IntType) else cgutils.unpack_tuple(builder, value)
    return [context.cast(builder, *each, to) for each in zip(values, kinds, strict=True)]


# By the identity of what they replace, since not every constant of a kernel has a hash.
INTRINSICS = {
    id(min): _extreme(operator.lt),
    id(max): _extreme(operator.gt),
    id(int): np.int64,
    id(np.empty): _allocation(is_zeroed=False),
    id(np.zeros): _allocation(is_zeroed=True),
}
