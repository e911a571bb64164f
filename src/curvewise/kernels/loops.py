"""A hint for kernels whose loops run over a few parameters."""

from typing import Any

from numba import types
from numba.extending import intrinsic


@intrinsic
def short_loops(_context: Any) -> Any:
    """Keep the calling function's loops as written: unrolled, their checks outlast their work."""

    def generate(context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        builder.function.attributes.add("optsize")
        return context.get_dummy_value()

    return types.void(), generate
