"""Errors in both variables: the point of a curve nearest to each row, and York's line."""

import math

import numpy as np

from curvewise.kernels.arrays import EPSILON, Matrix, OutMatrix, Vector
from curvewise.kernels.compiling import BORROW, FUSE, REORDER, kernel, routine

# Lines of the work array. The curve is wanted at the first three; the next three are the answer.
BEFORE, HERE, AFTER, POINTS, TARGETS, SIGMAS, _COST, _SETTLED = range(8)
LINES, STEPS = 8, 40
# In units of sigma_x: the reach of the differences, and a Newton step that needs no check.
_REACH, _SHORT = 2.0**-10, 3e-4
# An odd number of angles includes the level line, whose minimum may be too narrow to find.
_ANGLES, _SCANNED = 49, 512


@routine(FUSE | BORROW, inline=True)
def _probe(work: OutMatrix, i: int, point: float, sigma_x: float) -> None:
    # Rounded to what float64 can add to the point, so that both sides reach equally far.
    reach = (abs(point) + max(_REACH * sigma_x, 8.0 * EPSILON * abs(point))) - abs(point)
    work[BEFORE, i], work[HERE, i], work[AFTER, i] = point - reach, point, point + reach


@kernel(FUSE)
def begin(work: OutMatrix, x: Vector, sigma_x: Vector) -> None:
    for i in range(len(x)):
        _probe(work, i, x[i], sigma_x[i])
        work[POINTS, i], work[TARGETS, i] = x[i], math.nan
        work[SIGMAS, i], work[_COST, i], work[_SETTLED, i] = 1.0, math.inf, 0.0


@kernel(FUSE)
def approach(
    work: OutMatrix,
    values: Matrix,
    x: Vector,
    y: Vector,
    sigma_x: Vector,
    sigma_y: Vector,
    steps: int,
) -> float:
    """Take one Newton step towards each nearest point, given the curve at the probes.

    Writes the row that stands for the curve's tangent there. Returns chi-square, or -1 if the
    points have yet to settle after so many `steps`.
    """
    chi_square, settled = 0.0, True
    for i in range(len(x)):
        if not work[_SETTLED, i]:
            work[_SETTLED, i] = _step(work, values, i, x[i], y[i], sigma_x[i], sigma_y[i])
            settled &= work[_SETTLED, i] != 0.0
        chi_square += work[_COST, i]
    return chi_square if settled or steps == STEPS - 1 else -1.0


@routine(FUSE | BORROW, inline=True)
def _step(
    work: OutMatrix, values: Matrix, i: int, x: float, y: float, across: float, up: float
) -> bool:
    """Move one row's point, in units of its errors, and say whether it has settled."""
    point, value, per_up = work[HERE, i], values[HERE, i], 1.0 / up
    gap = (y - value) * per_up
    if across == 0.0:
        work[TARGETS, i], work[SIGMAS, i], work[_COST, i] = y, up, gap * gap
        return True
    shift = (x - point) / across
    cost = gap * gap + shift * shift
    if not cost <= work[_COST, i] * (1.0 + 1e-9) + 1e-9:
        _probe(work, i, 0.5 * (point + work[POINTS, i]), across)
        return not abs(point - work[POINTS, i]) > _SHORT * across
    probes = across / (work[AFTER, i] - point)
    left, right = value - values[BEFORE, i], values[AFTER, i] - value
    # At the edge of the curve's domain, one side has to do.
    left = left if math.isfinite(left) else right
    right = right if math.isfinite(right) else left
    slope, bend = 0.5 * (left + right) * probes * per_up, (right - left) * probes * probes * per_up
    firmness = 1.0 + slope * slope
    step = (shift + slope * gap) / max(firmness - gap * bend, 0.25 * firmness)
    if step * step * abs(bend) > 2.0 * abs(gap) + abs(bend):
        # The bend alone would close the gap sooner, and a leap may land on a peak's far side.
        step = math.copysign(math.sqrt(2.0 * abs(gap / bend) + 1.0), step)
    moved = point + step * across
    _probe(work, i, moved, across)
    is_settled = abs(step) <= _SHORT or abs(moved - point) <= 4.0 * EPSILON * abs(point)
    if is_settled:
        step = (moved - point) / across
        point, shift, gap = moved, shift - step, gap - (slope + 0.5 * bend * step) * step
        slope += bend * step
        firmness = 1.0 + slope * slope
        cost = (gap - slope * shift) ** 2 / firmness
    work[POINTS, i], work[_COST, i] = point, cost
    work[TARGETS, i], work[SIGMAS, i] = y - slope * shift * up, up * math.sqrt(firmness)
    return is_settled


@routine(REORDER)
def _line(rows: Matrix, slope: float) -> tuple[float, float, float, float]:
    """For the best line of this slope: chi-square, York's correction to it, and a point on it."""
    x, y, x_variances, y_variances = rows[0], rows[1], rows[2], rows[3]
    total = x_mean = y_mean = 0.0
    for i in range(len(x)):
        weight = 1.0 / (y_variances[i] + slope * slope * x_variances[i])
        total += weight
        x_mean += weight * x[i]
        y_mean += weight * y[i]
    x_mean, y_mean = x_mean / total, y_mean / total
    chi_square = pull = firmness = 0.0
    for i in range(len(x)):
        weight = 1.0 / (y_variances[i] + slope * slope * x_variances[i])
        gap = y[i] - y_mean - slope * (x[i] - x_mean)
        nearest = x[i] - x_mean + slope * x_variances[i] * weight * gap
        chi_square += weight * gap * gap
        pull += weight * gap * nearest
        firmness += weight * nearest * nearest
    return chi_square, pull / firmness, x_mean, y_mean


@routine(FUSE)
def _best_direction(rows: Matrix) -> float:
    """The slope, among those of evenly spread angles, that suits a sample of the rows best."""
    count = rows.shape[1]
    few = np.empty((4, min(count, _SCANNED)))
    for i in range(few.shape[1]):
        for j in range(4):
            few[j, i] = rows[j, i * count // few.shape[1]]
    least, slope = math.inf, 0.0
    for k in range(_ANGLES):
        tried = math.tan(math.pi * ((k + 0.5) / _ANGLES - 0.5))
        chi_square = _line(few, tried)[0]
        if chi_square < least:
            least, slope = chi_square, tried
    return slope


@routine(FUSE)
def _best_slope(rows: Matrix, slope: float) -> tuple[float, bool]:
    """The nearest minimum, and whether it was reached."""
    least, correction, _, _ = _line(rows, slope)
    step = correction
    for _ in range(100):
        if abs(correction) <= 1e-14 * (abs(slope) + 1e-2):
            return slope, True
        chi_square, following, _, _ = _line(rows, slope + step)
        if not chi_square <= least * (1.0 + 1e-11):
            step *= 0.5
            continue
        # The secant speeds up York's iteration, which converges only linearly.
        gain = step / (correction - following)
        slope, least, correction = slope + step, chi_square, following
        step = correction * (gain if 0.0 < gain < 1e3 else 1.0)
    return slope, False


@routine(FUSE | BORROW)
def _swap_axes(rows: OutMatrix) -> None:
    for i in range(rows.shape[1]):
        rows[0, i], rows[1, i] = rows[1, i], rows[0, i]
        rows[2, i], rows[3, i] = rows[3, i], rows[2, i]


@kernel(FUSE)
def york(
    work: OutMatrix,
    x: Vector,
    y: Vector,
    sigma_x: Vector,
    sigma_y: Vector,
    x_unit: float,
    y_unit: float,
) -> tuple[float, bool]:
    """Write the rows that stand for the best straight line.

    Returns its slope in these units, and whether that converged. Chi-square can have several
    minima, so every direction is tried first.
    """
    rows = np.empty((4, len(x)))
    for i in range(len(x)):
        rows[0, i], rows[1, i] = (x[i] - x[0]) / x_unit, (y[i] - y[0]) / y_unit
        rows[2, i], rows[3, i] = (sigma_x[i] / x_unit) ** 2, (sigma_y[i] / y_unit) ** 2
    slope = _best_direction(rows)
    if abs(slope) > 2.0:
        # A steep line is sought as x against y, so that it can pass through the vertical.
        _swap_axes(rows)
        slope, converged = _best_slope(rows, 1.0 / slope)
        _swap_axes(rows)
        slope = 1.0 / slope
    else:
        slope, converged = _best_slope(rows, slope)
    _, _, x_mean, y_mean = _line(rows, slope)
    for i in range(len(x)):
        variance = rows[3, i] + slope * slope * rows[2, i]
        gap = rows[1, i] - y_mean - slope * (rows[0, i] - x_mean)
        point = x[i] + slope * rows[2, i] * gap / variance * x_unit
        work[POINTS, i], work[SIGMAS, i] = point, math.sqrt(variance) * y_unit
        work[TARGETS, i] = y[i] + slope * (point - x[i]) / x_unit * y_unit
    return slope, converged
