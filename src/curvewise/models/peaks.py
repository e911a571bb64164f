"""Peaks of one shape g: f(x) = Σ amplitude_j g((x - center_j) / width_j; form_j).

A Shirley step adds `step` times the area of the peaks up to x (Shirley 1972, Phys. Rev. B 5, 4709).
It is fitted along with them, so its uncertainty is in theirs.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from curvewise.data.source import Source
from curvewise.errors import InputError, suggest
from curvewise.kernels.arrays import Array
from curvewise.models.base import ByColumns, Model
from curvewise.models.formula.functions import derivative
from curvewise.models.formula.graph import ZERO, Node, column, number, parameter, substitute
from curvewise.models.formula.program import Program, program_of
from curvewise.models.line_shapes import SHAPES, LineShape
from curvewise.probability.arguments import flag, whole

MAX_PEAKS = 200
# The columns of a table of peaks. A step comes last.
CENTER, AMPLITUDE, WIDTH, FORM = range(4)


class Peaks(ByColumns):
    """Peaks that are found without a start. Add a baseline with `+`, and read `fit.peaks`.

    Parameters
    ----------
    shape : {"gaussian", "lorentzian", "voigt", "pseudo_voigt", "emg", "doniach"}
        The line shape. "emg" is the exponentially modified Gaussian.
    n : int, optional
        How many. By default, as many as the evidence supports.
    shared : {"width", "shape"} or a list of both
        What all the peaks have in common.
    shirley : bool
        Add a step under each peak, in proportion to its area.
    dips : bool
        Look for peaks that point down. Their heights and areas are negative.

    Examples
    --------
    >>> import curvewise as cw
    >>> x = np.linspace(0, 10, 200)
    >>> y = 1 + 3 * np.exp(-((x - 4) ** 2)) + np.random.default_rng(0).normal(0, 0.05, 200)
    >>> fit = cw.fit(x, y, cw.Peaks("gaussian") + cw.Polynomial(0))
    >>> [round(peak.center.value, 1) for peak in fit.peaks]
    [4.0]
    """

    is_summand = True
    # The range of x, over which a shape with no finite area is integrated.
    span: tuple[float, float] | None = None

    def __init__(
        self,
        shape: str = "gaussian",
        n: int | None = None,
        shared: str | Sequence[str] = (),
        shirley: bool = False,
        dips: bool = False,
    ) -> None:
        if not isinstance(shape, str) or shape not in SHAPES:
            raise InputError(f"There is no peak shape {shape!r:.60}. {suggest(str(shape), SHAPES)}")
        self.shape = shape
        self.shirley, self.dips = flag(shirley, "shirley"), flag(dips, "dips")
        self.n = None if n is None else whole(n, "The number of peaks", 0, MAX_PEAKS)
        self.is_linear = self.n == 0
        self.roles = self.line.names + ("step",) * self.shirley
        sharable = dict(zip(("width", "shape"), self.line.names[WIDTH:], strict=False))
        given = list(shared) if isinstance(shared, list | tuple | set) else [shared]
        if any(each not in (*sharable, *sharable.values()) for each in given):
            raise InputError(
                f"{shape} peaks can share {' and '.join(map(repr, sharable))}, not {shared!r:.60}."
            )
        self.shared = tuple(key for key, name in sharable.items() if key in given or name in given)
        self.is_shared = np.isin(self.roles, ["step", *(sharable[key] for key in self.shared)])
        pairs = list(zip(self.roles, self.is_shared.tolist(), strict=True))
        numbers = range(1, 2 if self.n is None else self.n + 1)
        table = [[role if common else f"{role}{j}" for role, common in pairs] for j in numbers]
        names = dict.fromkeys(name for line in table for name in line)
        self.names = tuple(sorted(names, key=lambda name: name not in self.roles))
        # Line j holds the positions of peak j's parameters, in the order of `roles`.
        self.places: NDArray[np.intp] = np.array(
            [[self.names.index(name) for name in line] for line in table], np.intp
        ).reshape(-1, len(self.roles))

    @property
    def line(self) -> LineShape:
        return SHAPES[self.shape]

    def with_count(self, n: int) -> Self:
        other = type(self)(self.shape, n, self.shared, self.shirley, self.dips)
        return other.having(span=self.span, origin=self.origin, is_bound=self.is_bound)

    def bind(self, rows: Source) -> Self:
        self.check_complex(rows)
        if rows.columns != 1:
            raise InputError(f"{self!r} takes one column of x, not {rows.columns}.")
        return self.having(is_bound=True, origin=rows.origin, span=self.span or rows.x_range)

    @property
    def peaks(self) -> list[tuple["Peaks", NDArray[np.intp]]]:
        return [(self, self.places)]

    @property
    def lacks_count(self) -> bool:
        return self.n is None

    @property
    def domain(self) -> dict[str, tuple[float, float]]:
        limits = {WIDTH: (0.0, np.inf), FORM: self.line.limits}
        roles = range(WIDTH, len(self.line.names))
        return {self.names[j]: limits[role] for role in roles for j in self.places[:, role]}

    @property
    def one(self) -> Program:
        """A single peak with its step, whose parameters are the `roles`."""
        return _one_peak(self.shape, self.roles)

    def graph(self) -> Node | None:
        if self.n is None:
            return None
        nodes, roles = list(map(parameter, self.names)), list(map(parameter, self.roles))
        each = (dict(zip(roles, (nodes[j] for j in line), strict=True)) for line in self.places)
        return sum((substitute(self.one.root, renamed) for renamed in each), ZERO)

    def value_and_columns(self, x: Array, coefficients: Array, columns: Any) -> Array:
        if self.n is None:
            raise InputError(f"Inside another model, {self!r} cannot choose its number. Give n.")
        count = len(self.roles) * bool(len(columns))
        each = self.one.tape.evaluate(x, coefficients[self.places], count + 1)
        block = np.empty((1 + self.size * bool(count), len(x)))
        each[:, 0].sum(axis=0, out=block[0])
        for role in range(count):
            lines = each[:, role + 1]
            block[self.places[:, role] + 1] = lines.sum(axis=0) if self.is_shared[role] else lines
        if len(columns) == self.size and (np.diff(columns) > 0).all():
            return block
        return block[np.append(0, np.add(columns, 1)).astype(int)]

    def profiles(self, x: Array, table: Array) -> Array:
        """The curve of each line of a table of peaks, without its step."""
        bare = _one_peak(self.shape, self.line.names)
        return bare.tape.evaluate(x, table[:, : len(self.line.names)], 1)[:, 0]

    def measures(self, names: list[str], values: Array) -> dict[str, Node]:
        """The center, height, fwhm and area of one peak, as formulas of its parameters' names.

        They are exact near these values of the parameters.
        """
        line, nodes = self.line, list(map(parameter, names))
        center, amplitude, width = nodes[:FORM]
        form = nodes[FORM] if len(line.names) > FORM else ZERO
        height, fwhm = amplitude, width
        if self.shape in ("voigt", "emg", "doniach"):
            top, left, right = _landmarks(self.shape, form, values[FORM])
            fwhm = width * (right - left)
            if line.names[AMPLITUDE] != "height":
                height = amplitude * line.profile(top, form)
        if line.area is None:
            assert self.span is not None
            low, high = (line.integral((end - center) / width, form) for end in self.span)
            area: Node | float = high - low
        else:
            area = line.area(form)
        return {"center": center, "height": height, "fwhm": fwhm, "area": amplitude * width * area}

    def is_like(self, bound: Model) -> bool:
        if not isinstance(bound, Peaks):
            return False
        return repr(self.with_count(self.n or bound.n or 0)) == repr(bound)

    def __repr__(self) -> str:
        count = [] if self.n is None else [str(self.n)]
        options = {"shared": list(self.shared), "shirley": self.shirley, "dips": self.dips}
        keywords = [f"{name}={value!r}" for name, value in options.items() if value]
        return f"Peaks({', '.join([repr(self.shape), *count, *keywords])})"


@lru_cache
def _one_peak(shape: str, roles: tuple[str, ...]) -> Program:
    line = SHAPES[shape]
    center, amplitude, width, form = [*map(parameter, line.names), ZERO][:4]
    t = (column(0) - center) / width
    curve = line.profile(t, form)
    if "step" in roles:
        curve += parameter("step") * width * line.integral(t, form)
    return program_of(amplitude * curve, roles, 1)


def _landmarks(shape: str, form: Node, value: float) -> tuple[Node, Node, Node]:
    """The t of the top and of the two half heights: Newton's steps from those at this `value`."""
    t, profile = column(0), SHAPES[shape].profile
    grid = np.sinh(np.linspace(-9, 9, 18001))
    heights = Peaks(shape).profiles(grid, np.array([[0, 1, 1, value]]))[0]
    upper = grid[heights > heights.max() / 2]

    def solved(equation: Node, start: float) -> Node:
        step, root = t - equation / derivative(equation, t), number(start)
        for _ in range(2):
            root = substitute(step, {t: root})
        return root

    curve = profile(t, form)
    top = ZERO if shape == "voigt" else solved(derivative(curve, t), grid[heights.argmax()])
    excess = curve - profile(top, form) / 2
    return top, solved(excess, upper[0]), solved(excess, upper[-1])
