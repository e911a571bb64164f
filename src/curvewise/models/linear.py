"""Multiple linear regression."""

from functools import lru_cache
from typing import Any, Self

import numpy as np

from curvewise.data.rows import Rows
from curvewise.data.source import Source, plain_variables
from curvewise.errors import InputError
from curvewise.kernels import gram, outer
from curvewise.kernels.arrays import Array
from curvewise.models.base import MAX_PARAMETERS, as_matrix
from curvewise.models.basis import Basis
from curvewise.models.formula.graph import Node, column
from curvewise.probability.arguments import flag


class Linear(Basis):
    """intercept + b1 x1 + b2 x2 + ..., with parameters named after the columns of x.

    With an intercept it computes on columns less `centres`, so that offsets cost no digits.

    Parameters
    ----------
    intercept : bool
        Whether to fit a constant.

    Examples
    --------
    >>> cw.fit([[0, 0], [1, 0], [0, 1], [1, 1]], [1, 3, 4, 6], cw.Linear()).params.round(6)
    array([1., 2., 3.])
    """

    centres: Array
    is_movable = True

    def __init__(self, intercept: bool = True) -> None:
        self.intercept = self.has_constant = flag(intercept, "intercept")

    def bind(self, rows: Source) -> Self:
        if self.is_bound:
            if rows.columns != len(self.centres):
                raise InputError(f"x needs {len(self.centres)} columns, not {rows.columns}.")
            own = self.names[self.intercept :]
            if rows.labels.x != own and not set(own).isdisjoint(rows.labels.x):
                raise InputError(
                    f"The model was fitted to the columns {list(own)}, but x has "
                    f"{list(rows.labels.x)}. Pass the same columns in the same order."
                )
            return self
        if rows.columns >= MAX_PARAMETERS:
            raise InputError(
                f"x has {rows.columns} columns, and the limit is {MAX_PARAMETERS - 1}. "
                "Transpose it if its rows are the variables, or reduce it with pca."
            )
        names = _names(rows.labels.x, rows.columns, self.intercept)
        centres, conversion = np.zeros(rows.columns), None
        if self.intercept:
            # Any row lies near enough to the others, and turns a constant column into zeros.
            centres[:] = (rows if isinstance(rows, Rows) else rows.sample(1)).x[0]
            conversion = np.zeros((2, len(names), len(names)))
            conversion.ravel()[: len(names) ** 2 : len(names) + 1] = 1
            conversion[0, 0, 1:] = -centres
        return self.having(
            names=names, centres=centres, conversion=conversion, is_bound=True, origin=rows.origin
        )

    @property
    def offsets(self) -> Array:
        return np.append(np.zeros(int(self.intercept)), self.centres)

    def fill(self, block: Array, x: Array) -> None:
        block[0] = 1
        gram.fill_centred(block, as_matrix(x), self.centres, self.intercept)

    def fill_exactly(self, columns: Array, x: Array) -> None:
        columns[0, 0], columns[1, 0] = 1, 0
        gram.fill_centred_exactly(columns, as_matrix(x), self.centres, self.intercept)

    def column_nodes(self, x: Node) -> list[Node]:
        return [column(index) for index in range(self.columns)]

    def gram_part(self, coefficients: Array, rows: Rows) -> Array:
        products = np.zeros((self.size + 1, self.size + 1))
        x = as_matrix(rows.x)
        accumulate = (outer if outer.suits(x) else gram).accumulate_centred
        accumulate(products, x, rows.y, rows.sigmas, self.centres, coefficients)
        return products

    @property
    def gram_rows(self) -> int:
        return max(self.block_rows, (1 << 20) // self.size)

    @property
    def columns(self) -> int:
        return len(self.centres)

    def change_from(self, old: Any, shift: float, at_one_point: bool) -> Array | None:
        if not (old.intercept and self.intercept):
            return super().change_from(old, shift, at_one_point)
        change = np.eye(old.size)
        change[0, 1:] = old.centres - self.centres + shift
        return change if change[0, 1:].any() else None

    def __repr__(self) -> str:
        return "Linear()" if self.intercept else "Linear(intercept=False)"


@lru_cache(maxsize=64)
def _names(labels: tuple[str, ...], columns: int, intercept: bool) -> tuple[str, ...]:
    names = ("intercept",) * intercept + (labels or plain_variables(columns))
    if len(set(names)) < len(names):
        raise InputError(
            "The columns of x need distinct names, none of them 'intercept' while the model "
            "adds one. Rename them, or use Linear(intercept=False)."
        )
    return names
