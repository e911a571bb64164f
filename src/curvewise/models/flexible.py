"""The flexible curves among which the automatic curve chooses."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from curvewise.data.band import differences
from curvewise.kernels import banded
from curvewise.kernels.arrays import Array
from curvewise.models.axis import positions
from curvewise.models.basis import Basis
from curvewise.models.splines import Splines

# Each shape, with the order of the differences of its coefficients on which its prior acts.
ORDERS = {"bumps": 0, "ramps": 0, "steps": 1, "bends": 2}
MOST_PIECES = 2048
# How many widths of a bump or ramp may span the data.
WIDTHS = (1, 2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64, 90)
# Functions that are centred beyond each end of the data, and the widths that their tails take.
_MARGIN, _TAIL = 2, 5
_PIECES_PER_WIDTH = 4


class Layout(NamedTuple):
    """The spline of a shape. If its heights are not free, they are `mixing @ coefficients`."""

    spline: Splines
    mixing: Array | None
    names: tuple[str, ...]


@lru_cache(maxsize=128)
def layout(shape: str, count: int) -> Layout:
    """For `count` pieces, or widths of a bump or ramp, between the positions 0 and 1."""
    margin = {"bends": 0, "steps": _MARGIN}.get(shape, _MARGIN + _TAIL)
    fineness = 1 if ORDERS[shape] else _PIECES_PER_WIDTH
    spline = Splines(fineness * (count + 2 * margin) + 2, (-margin / count, 1 + margin / count))
    if ORDERS[shape]:
        return Layout(spline, None, (*spline.names, "before", "after"))
    places = np.arange(-1, spline.n) / fineness - margin
    scores = places[:, None] - np.arange(-_MARGIN, count + _MARGIN + 1)
    if shape == "bumps":
        functions = np.exp(-0.5 * np.minimum(scores**2, 144))
    else:
        functions = 0.5 * np.tanh(0.75 * scores)
    mixing = np.column_stack([np.ones(len(places)), functions])
    mixing.flags.writeable = False
    names = (f"b{j}" for j in range(1, mixing.shape[1]))
    return Layout(spline, mixing, ("c0", *names, "before", "after"))


class Flexible(Basis):
    """A cubic spline along an `axis`, with a prior whose variance changes along it.

    "bumps" and "ramps" are sums of Gaussians and of sigmoids, and `levels` holds the log prior
    variances of their sizes. "steps" and "bends" are free splines, and `levels` holds those of
    the first or second differences of their heights. The last two coefficients, and levels,
    belong to drifts that begin where the data end. Their prior is what widens the band there.
    """

    def __init__(self, shape: str, count: int, axis: Array, levels: Array) -> None:
        self.shape, self.count, self.axis, self.levels = shape, count, axis, levels
        self.names = self.layout.names

    @property
    def layout(self) -> Layout:
        return layout(self.shape, self.count)

    @property
    def curve_rows(self) -> int:
        return 1 << 15

    @property
    def is_stretched(self) -> bool:
        return self.axis.shape[1] > 2

    def locate(self, x: Array) -> tuple[Array, Array | None]:
        """The positions of x on the spline, and the two drifts there unless both are zero."""
        places = positions(x, self.axis)
        if not (places < 0).any() and not (places > 1).any():
            return places, None
        beyond = np.maximum([-places, places - 1], 0)
        # Their variance grows as the cube of the distance at first, and later in proportion.
        onset = 1.0 if self.shape == "bends" else _MARGIN / self.count
        drifts = np.sqrt(beyond) * (beyond / (beyond + onset))
        return places if self.shape == "bends" else places.clip(*self.layout.spline.span), drifts

    def fill(self, block: Array, x: Array) -> None:
        spline, mixing, _ = self.layout
        places, drifts = self.locate(x)
        if mixing is None:
            spline.fill(block, places)
        else:
            splines = np.zeros((spline.size, len(x)))
            banded.fill(splines, places, *spline.placement, spline.size)
            block[: self.size - 2] = mixing.T @ splines
        block[self.size - 2 : self.size] = 0 if drifts is None else drifts

    def evaluate(self, x: Array, coefficients: Array) -> Array:
        spline, mixing, _ = self.layout
        places, drifts = self.locate(x)
        heights = coefficients[:-2].copy()
        heights[0] = 0
        curve = np.empty(len(x))
        banded.evaluate(
            curve, places, *spline.placement, heights if mixing is None else mixing @ heights
        )
        curve += coefficients[0]
        return curve if drifts is None else curve + coefficients[-2:] @ drifts

    def own_penalty(self, spreads: Array) -> Array:
        order = ORDERS[self.shape]
        matrix = np.eye(self.size)[-len(self.levels) :]
        if order:
            matrix[:-2, :-2] = differences(self.size - 2, order).unpacked()[:-order]
        return np.exp(-0.5 * self.levels)[:, None] * matrix[:, 1:]

    def __repr__(self) -> str:
        kind = {
            "bumps": f"Gaussians of width 1/{self.count}",
            "ramps": f"sigmoids of width 1/{self.count}",
            "steps": "spline with small slopes",
            "bends": "spline with small curvature",
        }[self.shape]
        # A walk of the levels by less than this is lost in their uncertainty.
        adapts = np.ptp(self.levels[:-2]) > 1
        return kind + ", adaptive" * bool(adapts) + ", on stretched x" * self.is_stretched
