"""One pass over an array that finds its range and its fingerprint."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from curvewise.kernels.arrays import Vector
from curvewise.kernels.compiling import BORROW, kernel

_MAGNITUDE = 0x7FFFFFFFFFFFFFFF
_GOLDEN = 0x61C8864680B583EB


@intrinsic
def _reinterpret(_typing: Any, number: Any) -> Any:
    """The integer with a float's bits, or the reverse. `view` would take long to compile."""
    other = types.int64 if number == types.float64 else types.float64

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(other))

    return other(number), generate


@kernel(BORROW)
def scan(values: Vector) -> tuple[float, float, int]:
    """The least and greatest value, and a hash. A NaN anywhere appears as one of the extremes.

    Floats are compared as integers that sort in the same order, because those vectorise.
    """
    low, high, salt, digest = _MAGNITUDE, -_MAGNITUDE, 0, 0
    for i in range(len(values)):
        bits = _reinterpret(values[i])
        key = bits ^ ((bits >> 63) & _MAGNITUDE)
        low, high = min(low, key), max(high, key)
        salt += _GOLDEN
        mixed = key + salt
        digest += (mixed & 0xFFFFFFFF) * ((mixed >> 32) & 0xFFFFFFFF) + mixed
    return (
        _reinterpret(low ^ ((low >> 63) & _MAGNITUDE)),
        _reinterpret(high ^ ((high >> 63) & _MAGNITUDE)),
        digest,
    )
