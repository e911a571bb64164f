"""Array types. On a kernel's arguments they also declare its one compiled signature."""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray


class Layout(NamedTuple):
    dtype: str
    ndim: int
    order: str = "C"
    writable: bool = False


Array: TypeAlias = NDArray[np.float64]

Vector: TypeAlias = Annotated[Array, Layout("float64", 1)]
Matrix: TypeAlias = Annotated[Array, Layout("float64", 2)]
Cube: TypeAlias = Annotated[Array, Layout("float64", 3)]
StridedMatrix: TypeAlias = Annotated[Array, Layout("float64", 2, order="A")]
OutVector: TypeAlias = Annotated[Array, Layout("float64", 1, writable=True)]
OutMatrix: TypeAlias = Annotated[Array, Layout("float64", 2, writable=True)]
OutCube: TypeAlias = Annotated[Array, Layout("float64", 3, writable=True)]
IntVector: TypeAlias = Annotated[NDArray[np.int64], Layout("int64", 1)]
IntMatrix: TypeAlias = Annotated[NDArray[np.int64], Layout("int64", 2)]
OutIntVector: TypeAlias = Annotated[NDArray[np.int64], Layout("int64", 1, writable=True)]

EPSILON = float(np.finfo(np.float64).eps)
