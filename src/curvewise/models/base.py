"""What every model provides."""

import inspect
from functools import partial
from typing import Any, Self

import numpy as np

from curvewise.data.columns import as_numbers
from curvewise.data.rows import EMPTY, Rows
from curvewise.data.source import Source
from curvewise.data.triangle import Triangle
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.kernels.householder import complete_block
from curvewise.kernels.threads import in_blocks

# A dense triangle of this many parameters takes 200 MB.
MAX_PARAMETERS = 5000
# The numbers in one block of columns: enough to hide the cost of a call, few enough for cache.
BLOCK_NUMBERS = 1 << 17


class Model:
    """A family of curves f(x; u).

    The coefficients u are the well-conditioned form in which the model computes. Users see the
    parameters `conversion[0] @ u`, where `conversion` holds the high and low parts of an upper
    triangle, or u itself where that is None. Only a model that `bind` returned can compute.
    """

    names: tuple[str, ...]
    conversion: Array | None = None
    origin: np.datetime64 | None = None
    is_bound: bool = False
    # Whether the first coefficient multiplies a column of ones.
    has_constant: bool = False
    # Whether the curve is linear in its coefficients, so that its Jacobian is the same everywhere.
    is_linear: bool = False
    # Whether it must be given all of x at once, as a function that convolves or integrates must.
    needs_all_x: bool = False

    def bind(self, rows: Source) -> "Model":
        """A copy fitted out for these rows, which keeps all that earlier rows have frozen."""
        raise NotImplementedError

    def evaluate(self, x: Array, coefficients: Array) -> Array:
        """The curve at a block of x."""
        raise NotImplementedError

    def jacobian(self, x: Array, coefficients: Array) -> Array:
        """The derivatives at a block of x, one line for each coefficient: `(size, len(x))`."""
        raise NotImplementedError

    def reduce_part(self, coefficients: Array, rows: Rows) -> Triangle:
        """`linearise` for one block of rows, without their shared sigma."""
        block = np.empty((self.size + 1, rows.n))
        block[:-1] = self.jacobian(rows.x, coefficients)
        complete_block(block, rows.y - self.evaluate(rows.x, coefficients), rows.sigmas, EMPTY)
        return Triangle.of_block(block)

    def linearise(self, rows: Source, coefficients: Array) -> Triangle:
        """The triangle of the weighted `[Jacobian | y - curve]`, whose solution is a step."""
        work = partial(self.reduce_part, coefficients)
        triangle = rows.fold(work, Triangle.merge, self.block_rows)
        return triangle if rows.sigma is None else triangle.scaled(1 / rows.sigma)

    @property
    def size(self) -> int:
        return len(self.names)

    @property
    def block_rows(self) -> int:
        """How many rows to handle at once. An odd multiple of 8 spreads lines over the cache."""
        size = self.size
        return max(BLOCK_NUMBERS // (size + 1), min(8 * size, (1 << 32) // size**2)) // 16 * 16 + 8

    @property
    def curve_rows(self) -> int:
        """How many rows `evaluate` should be given."""
        return self.block_rows

    @property
    def offsets(self) -> Array | float:
        """What was taken off each column, whose rounding error the column still carries."""
        return 0.0

    def to_params(self, internal: Array) -> Array:
        """Convert coefficients, or the rows of a matrix, to the parameters that users see."""
        return internal if self.conversion is None else self.conversion[0] @ internal

    def param_matrix(self) -> Array:
        """A new copy of the matrix that `to_params` applies."""
        return np.eye(self.size) if self.conversion is None else self.conversion[0].copy()

    def to_functionals(self, gradients: Array) -> Array:
        """Convert gradients over parameters, one in each column, to those over coefficients."""
        return gradients if self.conversion is None else self.conversion[0].T @ gradients

    def to_coefficients(self, params: Array) -> Array:
        return params if self.conversion is None else np.linalg.solve(self.conversion[0], params)

    def is_like(self, bound: "Model") -> bool:
        """Whether it could have become `bound`: whatever is set on both is the same."""
        return type(self) is type(bound) and all(
            value is None or np.array_equal(value, getattr(bound, name))
            for name, value in self.settings.items()
        )

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments of the constructor, with whatever the data have frozen."""
        arguments = inspect.signature(type(self)).parameters
        return {name: getattr(self, name) for name in arguments}

    def having(self, **changes: Any) -> Self:
        """A copy with other attributes, which are not checked."""
        copy = object.__new__(type(self))
        copy.__dict__.update(self.__dict__, **changes)
        return copy


def curve_of(model: Model, coefficients: Array, x: Array) -> Array:
    """The curve at any number of x, a block at a time."""
    return in_blocks(lambda part: model.evaluate(part, coefficients), x, model.curve_rows)


def as_length(value: Any, argument: str) -> float:
    """A positive distance along x. A duration becomes days, as dates do."""
    length = as_numbers(value, argument)
    if length.ndim or not 0 < length < np.inf:
        raise InputError(f"{argument} must be a positive number in the units of x, not {value!r}.")
    return float(length)
