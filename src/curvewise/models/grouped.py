"""One model for several groups of rows."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from curvewise.data.groups import members_of, own_x, rows_of_group, without_codes
from curvewise.data.rows import Rows
from curvewise.data.source import Source
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.models.base import Model, not_a_parameter
from curvewise.models.formula.graph import Node, parameter, substitute

MAX_GROUPS = 200_000
MAX_GROUPED_PARAMETERS = 3_000_000
_MOST_CHECKED = 256


class Grouped(Model):
    """A copy of the bound `model` for each of the `groups`, with some parameters `shared`.

    The last column of x is the group. `places[g, j]` is the position of group g's coefficient j.
    A group's coefficients are `change` times those at its places, or those themselves.
    """

    is_bound = True
    # Each group's own copy of a model that is not pointwise, bound to that group's grid.
    members: tuple[Model, ...] = ()

    def __init__(self, model: Model, groups: Sequence[str], shared: Any = ()) -> None:
        self._adopt(model, groups)
        self.shared = _as_shared(shared, model.names)
        self.arguments: tuple[Any, ...] = (self.shared,)
        self.is_shared = np.isin(model.names, self.shared)
        check_counts(len(groups), model.size - len(self.shared))
        self.names = tuple(
            copy
            for name in model.names
            for copy in ([name] if name in self.shared else [f"{name}[{g}]" for g in groups])
        )
        self.places = _places(self.is_shared, len(groups))
        if model.param_places is not None:
            named, self.is_shared = self.places, self.is_shared[model.param_order]
            self.places = _places(self.is_shared, len(groups))
            self.param_places = np.empty(self.size, np.intp)
            self.param_places[named] = self.places[:, model.param_places]
        self.change, self.to_own_params = coordinates(model, self.is_shared)
        if model.ties:
            self.formulas, self.ties = model.formulas, self._ties_in_groups()

    def _adopt(self, model: Model, groups: Sequence[str]) -> None:
        self.model, self.groups, self.origin = model, tuple(groups), model.origin
        self.is_linear, self.needs_all_x = model.is_linear, model.needs_all_x
        self.is_pointwise, self.has_responses = model.is_pointwise, model.has_responses
        self.is_complex = model.is_complex

    def _ties_in_groups(self) -> dict[str, Node]:
        ties, own = {}, self.model.names
        for places in self.places:
            renamed = {parameter(own[i]): parameter(self.names[j]) for i, j in enumerate(places)}
            for name, node in self.model.ties.items():
                ties[self.names[places[own.index(name)]]] = substitute(node, renamed)
        return ties

    @property
    def common_names(self) -> tuple[str, ...]:
        return self.shared

    @property
    def domain(self) -> dict[str, tuple[float, float]]:
        return self.model.domain

    def bind(self, rows: Source) -> "Grouped":
        return self.of(self, rows.held(), *self.arguments)

    @classmethod
    def of(cls, model: Model, rows: Rows, *arguments: Any) -> "Grouped":
        """Bind a model, which may be that of an earlier joint fit, to rows in groups."""
        model = (model.model if isinstance(model, Grouped) else model).bind(without_codes(rows))
        if model.is_pointwise:
            return cls(model, rows.group_names, *arguments)
        # Without a grid it takes whatever x it is given, which will do to search for a start.
        grouped = cls(model.having(grid=None), rows.group_names, *arguments)
        grouped.members = tuple(
            grouped.model.bind(rows_of_group(rows, group)) for group in range(len(rows.group_names))
        )
        return grouped

    def member(self, group: int) -> Model:
        """The model that computes one group's curve."""
        return self.members[group] if self.members else self.model

    def _own_params(self, params: Array, group: int) -> Array:
        return self.model.as_named(params[self.param_order[self.places[group]]])

    def checked(self, rows: Source, params: Array) -> Model:
        if type(self.model.written).checked is Model.checked:
            return self
        held = rows.held()
        present = np.unique(held.x[:, -1]).astype(int)
        for group in present[:: len(present) // _MOST_CHECKED + 1]:
            member = self.member(group)
            other = member.checked(rows_of_group(held, group), self._own_params(params, group))
            if other is not member:
                return self.of(other.having(grid=None), held, *self.arguments)
        return self

    def frozen(self, rows: Source, params: Array) -> Model:
        if type(self.model.written).frozen is Model.frozen:
            return self
        held = rows.held()
        own_params = self._own_params(params, group := int(held.x[0, -1]))
        model = self.member(group).frozen(rows_of_group(held, group), own_params)
        return self.of(model, held, *self.arguments) if self.members else self.having(model=model)

    @cached_property
    def conversion(self) -> Array | None:  # type: ignore[override]
        if self.model.conversion is None:
            return None
        conversion = np.zeros((2, self.size, self.size))
        conversion[0, self.places[:, :, None], self.places[:, None]] = self.to_own_params
        return conversion

    def to_functionals(self, gradients: Array) -> Array:
        """Group by group, since `conversion` grows with the square of their number."""
        parts = gradients[self.param_order[self.places]]
        parts[1:, self.is_shared] = 0
        functionals = np.zeros_like(gradients)
        np.add.at(functionals, self.places, self.to_own_params.T @ parts)
        return functionals

    @property
    def constants(self) -> int:
        return int(self.places[-1, 0] + 1) * self.model.constants

    @property
    def constant_params(self) -> NDArray[np.bool_]:
        is_constant = np.zeros(self.size, bool)
        is_constant[self.places] = self.model.constant_params[self.model.param_order]
        return self.as_named(is_constant)

    def pooled(self, lengths: Array) -> Array:
        pooled, each = np.empty(self.size), lengths[self.places]
        pooled[self.places] = np.where(self.is_shared, each[0], np.linalg.norm(each, axis=0))
        return pooled

    def own_penalties(self, spreads: Array) -> list[tuple[Array, int]]:
        """Each group gets the model's own penalties. A shared coefficient gets their mean."""
        penalties, places = [], self.places
        for matrix, stop in self.model.own_penalties(spreads[places[0]]):
            columns, lines = (places[:, stop - count : stop] for count in matrix.shape[::-1])
            end = int(places[-1, stop - 1]) + 1 if stop else 0
            joint = np.zeros((len(np.unique(lines)), len(np.unique(columns))))
            shares = np.where(self.is_shared[stop - len(matrix) : stop], 1 / len(places), 1)
            cells = lines[:, :, None] - end, columns[:, None] - end
            np.add.at(joint, cells, shares[:, None] * matrix)
            penalties.append((joint, end))
        return penalties

    def own_coefficients(self, coefficients: Array, group: int) -> Array:
        own = coefficients[self.places[group]]
        return own if self.change is None else self.change @ own

    def own_jacobian(self, x: Array, coefficients: Array, group: int) -> Array:
        """The derivatives in the coefficients at the group's places, for x without its groups."""
        block = self.member(group).jacobian(x, self.own_coefficients(coefficients, group))
        return block if self.change is None else self.change.T @ block

    def evaluate(self, x: Array, coefficients: Array) -> Array:
        if (program := self.model.program) is not None and self.change is None:
            block = np.column_stack([x[:, :-1], coefficients[self.places[x[:, -1].astype(int)]]])
            return program.tape_by_row.evaluate(block, np.empty((1, 0)), 1)[0, 0]
        curve, own = np.empty(len(x)), own_x(x)
        for group, rows in members_of(x[:, -1]).items():
            point = self.own_coefficients(coefficients, group)
            curve[rows] = self.member(group).evaluate(own[rows], point)
        return curve

    def jacobian(self, x: Array, coefficients: Array) -> Array:
        block, own = np.zeros((self.size, len(x))), own_x(x)
        for group, rows in members_of(x[:, -1]).items():
            cells = self.places[group, :, None], rows
            block[cells] = self.own_jacobian(own[rows], coefficients, group)
        return block

    @property
    def block_rows(self) -> int:
        return self.model.block_rows if self.needs_all_x else super().block_rows

    @property
    def curve_rows(self) -> int:
        return max(self.model.block_rows, 64 * len(self.groups))

    def is_like(self, bound: Model) -> bool:
        return (
            isinstance(bound, Grouped)
            and self.names == bound.names
            and self.model.is_like(bound.model)
        )

    def __str__(self) -> str:
        sharing = f", sharing {', '.join(self.shared)}" if self.shared else ""
        return f"{self.model} for each group{sharing}"

    def __repr__(self) -> str:
        return f"Grouped({self.model!r}, {len(self.groups)} groups, shared={list(self.shared)})"


def check_counts(groups: int, own: int) -> None:
    if groups > MAX_GROUPS:
        raise InputError(
            f"There are {groups:,} groups, and the limit is {MAX_GROUPS:,}. "
            "Check that groups holds labels; for separate curves use fit_many."
        )
    if groups * own > MAX_GROUPED_PARAMETERS:
        raise InputError(
            f"The groups have {groups * own:,} parameters, and the limit is "
            f"{MAX_GROUPED_PARAMETERS:,}. Share more, or for separate curves use fit_many."
        )


def _as_shared(shared: Any, names: tuple[str, ...]) -> tuple[str, ...]:
    given = [shared] if isinstance(shared, str) else [] if shared is None else shared
    if not isinstance(given, list | tuple | set | frozenset | np.ndarray):
        raise InputError(
            f'shared must be a list of parameters, such as ["tau"], not {shared!r:.60}.'
        )
    for name in given:
        if name not in names:
            raise not_a_parameter("shared", name, names)
    return tuple(name for name in names if name in given)


def _places(is_shared: NDArray[np.bool_], groups: int) -> NDArray[np.intp]:
    copies = np.where(is_shared, 1, groups)
    return copies.cumsum() - copies + np.outer(np.arange(groups), ~is_shared)


def coordinates(model: Model, is_shared: NDArray[np.bool_]) -> tuple[Array | None, Array]:
    """The `change`, and the matrix that gives a group's parameters from what is at its places.

    Sharing the last coefficients shares the last parameters. Otherwise the shared parameters
    themselves must be among the coordinates.
    """
    identity = np.eye(model.size)
    conversion = model.upper_param_matrix()
    if not conversion[is_shared][:, ~is_shared].any():
        return None, conversion
    change = np.linalg.inv(np.where(is_shared[:, None], conversion, identity))
    return change, np.where(is_shared[:, None], identity, conversion @ change)
