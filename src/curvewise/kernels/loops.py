"""Hints on how to compile the loops of the function that calls them."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import intrinsic


def _hint(mark: Callable[[Any], None]) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        mark(builder.function)
        return context.get_dummy_value()

    return intrinsic(lambda _typing: (types.void(), generate))


# For loops over a few parameters, whose checks for vectorising would outlast their work.
short_loops = _hint(lambda function: function.attributes.add("optsize"))
# For loops of a few instructions that stride through memory, and so do not vectorise.
unrolled_loops = _hint(lambda function: setattr(function, "is_unrolled", True))
