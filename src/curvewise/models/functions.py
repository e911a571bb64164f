"""A basis of the user's own functions."""

from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from curvewise.data.columns import as_numbers
from curvewise.data.source import Source
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.models.basis import Basis


class Functions(Basis):
    """c0 + f1 f(x) + f2 g(x) + ..., for basis functions of your own.

    Parameters
    ----------
    *functions : callable
        Each maps an array of x to one value a row. They are called on blocks of rows, perhaps from
        several threads at once.
    constant : bool
        Whether to fit c0.

    Examples
    --------
    >>> cw.fit([0, 1, 4, 9], [1, 3, 5, 7], cw.Functions(np.sqrt)).params.round(6)
    array([1., 2.])
    """

    is_total = False

    def __init__(self, *functions: Callable[[Array], ArrayLike], constant: bool = True) -> None:
        if not functions or not all(map(callable, functions)):
            raise InputError("Functions takes one or more functions, as in Functions(np.sin).")
        self.functions = functions
        self.constant = self.has_constant = bool(constant)
        own = tuple(f"f{j}" for j in range(1, len(functions) + 1))
        self.names = ("c0",) * self.has_constant + own

    def bind(self, rows: Source) -> Self:
        self.check_complex(rows)
        if rows.can_revisit:
            self._require_row_by_row(rows.sample(16).x)
        return self.having(is_bound=True, origin=rows.origin)

    def fill(self, block: Array, x: Array) -> None:
        block[0] = 1
        for index in range(len(self.functions)):
            block[index + self.has_constant] = self._call(index, x)

    def _call(self, index: int, x: Array) -> Array:
        name = f"Function {index + 1} of {self!r}"
        try:
            with np.errstate(all="ignore"):
                values = as_numbers(self.functions[index](x.copy()), name)
        except TypeError as error:
            raise InputError(
                f"{name} failed on an array of x: {error}. Write it with NumPy, as np.sin."
            ) from error
        if values.shape not in ((), (len(x),)):
            raise InputError(f"{name} must give one value a row, but gave shape {values.shape}.")
        values = np.broadcast_to(values, len(x))
        missing = np.isnan(x).reshape(len(x), -1).any(axis=1)
        if not (finite := np.isfinite(values) | missing).all():
            raise InputError(
                f"{name} is {values[~finite][0]} at x = {x[~finite][0]}. "
                "Leave such x out, or change the function."
            )
        return values

    def _require_row_by_row(self, x: Array) -> None:
        """A function such as x - x.mean() would change from block to block, and in predictions."""
        for index in range(len(self.functions) if len(x) > 1 else 0):
            whole = self._call(index, x)
            halves = np.concatenate([self._call(index, half) for half in np.array_split(x, 2)])
            if np.abs(whole - halves).max() > 1e-9 * np.abs(whole).max():
                raise InputError(
                    f"Function {index + 1} of {self!r} depends on other rows of x than its own. "
                    "Compute means, ranges and the like beforehand, outside the function."
                )

    def __repr__(self) -> str:
        names = [getattr(function, "__name__", "function") for function in self.functions]
        return f"Functions({', '.join(names)}{'' if self.has_constant else ', constant=False'})"
