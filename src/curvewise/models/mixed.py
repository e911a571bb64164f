"""A population of groups, in which some parameters vary from group to group."""

from functools import cached_property
from typing import Any

import numpy as np

from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.models.base import Model, not_a_parameter
from curvewise.models.grouped import Grouped, check_counts, coordinates

# The work for each group grows with the fourth power of their number.
MOST_RANDOM = 12


class Mixed(Grouped):
    """The population's parameters, and then each group's own value of the `random` ones.

    After the lines of the groups, `places` has one for the population and one for a new group.
    Both take the population's values. `blocks` says which of the `random` are correlated, if the
    user did. With `is_plain` the coefficients are the parameters, as bounds need them to be.
    """

    def __init__(
        self, model: Model, groups: tuple[str, ...], random: Any, is_plain: bool = False
    ) -> None:
        self._adopt(model, groups)
        self.random, self.blocks = _as_random(random, model.names)
        self.arguments = self.blocks or self.random, is_plain
        self.shared = tuple(name for name in model.names if name not in self.random)
        count, size = len(groups), len(self.random)
        check_counts(count, size)
        self.names = (*model.names, *(f"{name}[{g}]" for name in self.random for g in groups))
        is_random = np.array([name in self.random for name in model.names])
        places = np.tile(np.arange(model.size), (count + 2, 1))
        places[:count, is_random] = model.size + np.arange(count * size).reshape(size, count).T
        self.places, self.is_shared = places[:, model.param_order], ~is_random[model.param_order]
        self.change, self.to_own_params = None, np.eye(model.size)
        if model.conversion is not None and is_plain:
            self.change = np.asarray(np.linalg.inv(model.upper_param_matrix()), float)
        elif model.conversion is not None:
            self.change, self.to_own_params = coordinates(model, self.is_shared)

    def member(self, group: int) -> Model:
        return super().member(group) if group < len(self.groups) else self.model

    def in_new_group(self, points: Array) -> Array:
        points = points.copy()
        points[points[:, -1] == len(self.groups), -1] += 1
        return points

    @cached_property
    def own_names(self) -> list[str]:
        """The `random` parameters in the order of a group's coefficients."""
        return [self.model.names[j] for j in self.places[-1, ~self.is_shared]]

    def deviations(self, coefficients: Array) -> Array:
        """A line for each group: its own coefficients less the population's."""
        own = coefficients[self._own_places]
        return own[:-2] - own[-1]

    @cached_property
    def _own_places(self) -> Any:
        return self.places[:, ~self.is_shared]

    @cached_property
    def arrow_places(self) -> Any:
        """For each group: its own coefficients, the shared ones, and the population's own."""
        own = self._own_places
        means = np.broadcast_to(own[-1], own.shape)
        return np.hstack([own, self.places[:, self.is_shared], means])[:-2].copy()

    def to_params(self, internal: Array) -> Array:
        params, own = np.empty_like(internal), internal[self.places]
        params[self.places] = np.einsum("ij,gj...->gi...", self.to_own_params, own)
        return params

    def to_functionals(self, gradients: Array) -> Array:
        parts = gradients[self.places[:-1]]
        parts[:-1, self.is_shared] = 0
        functionals = np.zeros_like(gradients)
        np.add.at(functionals, self.places[:-1], self.to_own_params.T @ parts)
        return functionals

    def __str__(self) -> str:
        return f"{self.model}, with {', '.join(self.random)} varying between groups"

    def __repr__(self) -> str:
        return f"Mixed({self.model!r}, {len(self.groups)} groups, random={list(self.random)})"


def _as_random(random: Any, names: tuple[str, ...]) -> tuple[tuple[str, ...], Any]:
    """The names in the model's order, and their blocks if any were in lists of their own."""
    given = _as_list(random)
    blocks = [_as_list(entry) for entry in given]
    listed = [name for block in blocks for name in block]
    for name in listed:
        if not isinstance(name, str) or name not in names:
            raise not_a_parameter("random", name, names)
    if not 0 < len(listed) == len(set(listed)) <= MOST_RANDOM:
        raise InputError(
            f"random must name from 1 to {MOST_RANDOM} parameters, each once, not {random!r:.60}."
        )
    is_nested = not all(isinstance(entry, str) for entry in given)
    chosen = tuple(name for name in names if name in listed)
    return chosen, tuple(map(tuple, blocks)) if is_nested else None


def _as_list(names: Any) -> list[Any]:
    return list(names) if isinstance(names, list | tuple | set | np.ndarray) else [names]
