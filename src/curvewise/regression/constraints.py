"""Where parameters start, and where they may go."""

import math
import numbers
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.models.base import not_a_parameter

BoundsLike: TypeAlias = Mapping[str, Sequence[float | None]]


class Constraints:
    """The `start`, `bounds` and `fixed` of a fit, as checked dicts by parameter name.

    `ties` are those of `fixed` that are formulas. A box holds their parameters at zero.
    """

    def __init__(self, start: Any = None, bounds: Any = None, fixed: Any = None) -> None:
        self.start = {} if start is None else _values(start, "start")
        self.fixed: dict[str, float] = {}
        self.ties: dict[str, str] = {}
        if fixed is not None:
            self.ties = {k: v for k, v in _items(fixed, "fixed", "2.5") if isinstance(v, str)}
            self.fixed = _values({k: v for k, v in fixed.items() if k not in self.ties}, "fixed")
        self.bounds: dict[str, tuple[float, float]] = {}
        if bounds is not None:
            pairs = _items(bounds, "bounds", "(0, None)")
            self.bounds = {name: _limits(pair, name) for name, pair in pairs}
            for name in self.bounds.keys() & self.ties.keys():
                raise InputError(
                    f"{name} is tied, so it cannot have bounds. Bound what it follows."
                )

    def beyond(self, domain: dict[str, tuple[float, float]]) -> dict[str, tuple[float, float]]:
        """The bounds that are the user's, and not a model's own."""
        return {name: pair for name, pair in self.bounds.items() if domain.get(name) != pair}

    def within(self, domain: dict[str, tuple[float, float]], ties: Any) -> "Constraints":
        """With a model's own ties, and its bounds on what the user has not confined."""
        given = self.fixed | ties
        own = {name: limits for name, limits in domain.items() if name not in given}
        return Constraints(self.start, own | self.bounds, given)


def started_at(constraints: Constraints | None, names: Sequence[str], point: Array) -> Constraints:
    """The same bounds and fixed values, with a full start."""
    limits = (constraints.bounds, constraints.fixed | constraints.ties) if constraints else ()
    return Constraints(dict(zip(names, point.tolist(), strict=True)), *limits)


class Box(NamedTuple):
    """Arrays in the order of the parameters. A start that is not known is NaN.

    A fixed parameter has `lower == upper`, and its value in `start`.
    """

    start: Array
    lower: Array
    upper: Array

    @property
    def free(self) -> NDArray[np.bool_]:
        return self.lower < self.upper

    @property
    def is_started(self) -> bool:
        return not any(map(math.isnan, self.start.ravel().tolist()))

    @property
    def is_confined(self) -> bool:
        """Whether anything is bounded or fixed."""
        return bool(np.isfinite(self.lower).any() or np.isfinite(self.upper).any())

    def starting(self, point: Array) -> "Box":
        """With this start, as far as the bounds allow."""
        return Box(np.minimum(np.maximum(point, self.lower), self.upper), self.lower, self.upper)

    def contains(self, point: Array) -> bool:
        return bool(((self.lower <= point) & (point <= self.upper)).all())

    def holding(self, index: Any, value: Any) -> "Box":
        """With one more parameter fixed, or several."""
        arrays = np.array(self)
        arrays[:, index] = value
        return Box(*arrays)


def box_of(constraints: Constraints | None, names: Sequence[str]) -> Box:
    size = len(names)
    if constraints is None:
        return Box(np.array([math.nan] * size), *_everywhere(size))
    is_free = not (constraints.bounds or constraints.fixed or constraints.ties)
    if is_free and constraints.start.keys() == set(names):
        return Box(np.array([constraints.start[name] for name in names]), *_everywhere(size))
    start, lower, upper = [math.nan] * size, [-math.inf] * size, [math.inf] * size
    index = {name: j for j, name in enumerate(names)}

    def placed(argument: str) -> dict[int, Any]:
        given = getattr(constraints, argument)
        return {
            j: given[name] for name in given for j in positions_of(name, index, argument, given)
        }

    for j, (low, high) in placed("bounds").items():
        start[j], lower[j], upper[j] = low if low == high else math.nan, low, high
    for argument in ("start", "fixed"):
        for j, value in placed(argument).items():
            if not lower[j] <= value <= upper[j]:
                raise InputError(
                    f"{argument} puts {names[j]} at {value:g}, outside its bounds "
                    f"({lower[j]:g}, {upper[j]:g})."
                )
            start[j] = value
            if argument == "fixed":
                lower[j] = upper[j] = value
    for j in placed("ties"):
        start[j] = lower[j] = upper[j] = 0.0
    return Box(np.array(start), np.array(lower), np.array(upper))


@lru_cache(maxsize=64)
def _everywhere(size: int) -> tuple[Array, Array]:
    limits = np.array([[-math.inf] * size, [math.inf] * size])
    limits.flags.writeable = False
    return limits[0], limits[1]


def positions_of(name: str, index: dict[str, int], argument: str, given: Any) -> list[int]:
    """A plain name also stands for its copies in all groups, but for those that are `given`."""
    if name in index and (argument == "fixed" or "[" in name):
        return [index[name]]  # A population's value may be fixed while its groups vary.
    copies = [copy for copy in index if copy == name or copy.startswith(f"{name}[")]
    if not copies:
        raise not_a_parameter(argument, name, index)
    return [index[copy] for copy in copies if copy == name or copy not in given]


def _items(given: Any, argument: str, example: str) -> Any:
    if type(given) is not dict and not isinstance(given, Mapping):
        raise InputError(
            f'{argument} must be a dict by parameter name, such as {{"tau": {example}}}, '
            f"not {given!r:.60}."
        )
    return given.items()


def _values(given: Any, argument: str) -> dict[str, float]:
    values = {}
    for name, value in _items(given, argument, "2.5"):
        values[name] = number = value if type(value) is float else _as_float(value)
        if not math.isfinite(number):
            raise InputError(f"{argument}[{name!r}] must be a finite number, not {value!r:.60}.")
    return values


def _limits(pair: Any, name: str) -> tuple[float, float]:
    low = high = math.nan
    if isinstance(pair, tuple | list | np.ndarray) and np.iterable(pair) and len(pair) == 2:
        low = -math.inf if pair[0] is None else _as_float(pair[0])
        high = math.inf if pair[1] is None else _as_float(pair[1])
    if not low <= high or low == math.inf or high == -math.inf:
        raise InputError(
            f"bounds[{name!r}] must be (lower, upper), with lower <= upper and None for no "
            f"limit, not {pair!r:.60}."
        )
    return low, high


def _as_float(value: Any) -> float:
    """NaN for all that is not a real number."""
    if isinstance(value, float) or (type(value) is int and value.bit_length() < 1000):
        return float(value)
    is_number = isinstance(value, numbers.Real) or hasattr(value, "__float__")
    try:
        return float(value) if is_number and not np.iscomplexobj(value) else math.nan
    except (TypeError, ValueError, OverflowError):
        return math.nan
