"""Central differences, whose step the function's own response sets."""

import math
from collections.abc import Callable

import numpy as np

from curvewise.kernels.arrays import EPSILON, Array

# A step is right when it bends the curve by less than this share of the change that it makes,
_MOST_BEND = 3e-5
# and that change is at least this share of the curve.
_LEAST_CHANGE = 1e-7


def slope_along(curve: Callable[[float], Array], value: float, here: Array) -> Array:
    """The derivative of `curve` at `value`, where it equals `here`."""
    size = float(np.abs(here).max(initial=0))
    if not size < math.inf:
        return np.full(len(here), np.nan)
    step, best, least_error = 6e-6 * abs(value) or 6e-6, np.zeros(len(here)), math.inf
    for _ in range(8):
        above, below = value + step, value - step
        with np.errstate(all="ignore"):
            rise, fall = curve(above) - here, here - curve(below)
            change, bend = np.abs(rise + fall).max(), np.abs(rise - fall).max()
        if not change + bend < math.inf:
            # At the edge of the function's domain, one side must do until a smaller step works.
            for side, width in ((rise, above - value), (fall, value - below)):
                if least_error == math.inf and np.isfinite(side).all():
                    best, least_error = side / width, 1e-5
            factor = 1e-3
        elif change == 0:
            factor = 1e6 if bend == 0 else 1e-3
        else:
            bend = max(bend - 8 * EPSILON * size, 0.0) / change
            if (error := bend**2 + EPSILON * size / change) < least_error:
                best, least_error = (rise + fall) / (above - below), error
            if bend > _MOST_BEND:
                factor = max(0.3 * _MOST_BEND / bend, 1e-3)
            else:
                factor = 100 * _LEAST_CHANGE * size / change if change < _LEAST_CHANGE * size else 1
                factor = min(factor, max(_MOST_BEND / (bend + EPSILON), 1.0))
        step, last = max(step * factor, 2 * EPSILON * abs(value)), step
        if 0.5 < step / last < 2:
            break
    return best
