"""The flexible curves among which the automatic curve chooses."""

import numpy as np

from curvewise.kernels import banded
from curvewise.kernels.arrays import Array
from curvewise.linalg.banded import differences
from curvewise.models.axis import positions
from curvewise.models.basis import Basis
from curvewise.models.forms import ORDERS, Form, Layout, layout


class Flexible(Basis):
    """A curve of some `form` along an `axis`, with a prior whose variance changes along it.

    `levels` holds the log prior variances: of the first or second differences of a free spline's
    heights, or else of the coefficients. The last two coefficients, and levels, belong to drifts
    that begin where the data end. Their prior is what widens the band there.
    """

    def __init__(self, form: Form, axis: Array, levels: Array) -> None:
        self.form, self.axis, self.levels = form, axis, levels
        self.names = self.layout.names

    @property
    def layout(self) -> Layout:
        return layout(self.form)

    @property
    def curve_rows(self) -> int:
        return 1 << 15

    @property
    def is_stretched(self) -> bool:
        return self.axis.shape[1] > 2

    def locate(self, x: Array) -> tuple[Array, Array | None]:
        """The positions of x on the spline, and the two drifts there unless both are zero."""
        places = positions(x, self.axis)
        if not np.count_nonzero(places < 0) and not np.count_nonzero(places > 1):
            return places, None
        beyond = np.maximum([-places, places - 1], 0)
        drifts = np.sqrt(beyond) * (beyond / (beyond + self.layout.onset))
        if self.form.shape != "bends":
            places = places.clip(*self.layout.spline.span)
        return places, drifts

    def fill(self, block: Array, x: Array) -> None:
        spline, mixing = self.layout[:2]
        places, drifts = self.locate(x)
        if mixing is None:
            spline.fill(block, places)
        else:
            splines = np.zeros((spline.size, len(x)))
            banded.fill(splines, places, *spline.placement, spline.size)
            block[: self.size - 2] = mixing.T @ splines
        block[self.size - 2 : self.size] = 0 if drifts is None else drifts

    def evaluate(self, x: Array, coefficients: Array) -> Array:
        spline, mixing = self.layout[:2]
        places, drifts = self.locate(x)
        heights = coefficients[:-2].copy()
        heights[0] = 0
        curve, heights = np.empty(len(x)), heights if mixing is None else mixing @ heights
        banded.evaluate(curve, places, *spline.placement, heights)
        curve += coefficients[0]
        return curve if drifts is None else curve + coefficients[-2:] @ drifts

    def own_penalty(self, spreads: Array) -> Array:
        order = ORDERS[self.form.shape]
        matrix = np.eye(self.size)[-len(self.levels) :]
        if order:
            matrix[:-2, :-2] = differences(self.size - 2, order).unpacked()[:-order]
        return np.exp(-0.5 * self.levels)[:, None] * matrix[:, 1:]

    def __repr__(self) -> str:
        # A walk of the levels by less than this is lost in their uncertainty.
        adapts = np.ptp(self.levels[:-2]) > 1
        return str(self.form) + ", adaptive" * bool(adapts) + ", on stretched x" * self.is_stretched
