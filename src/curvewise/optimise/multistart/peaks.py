"""The search for peaks, and for their number: forward selection, and then backward elimination.

Each step adds a peak where a matched filter finds the most in the residuals, or splits one, and
refits them all. A peak stays if it raises the evidence. With priors that are flat in its center and
in the logarithms of its height and width, Laplace's approximation asks for a fall in chi-square of

    Δχ² > 2 ln(range of x / width) + 3 ln Δχ² + constant

(Sivia and Carlile 1992, J. Chem. Phys. 96, 170). The size of the noise is learned on the way, since
counts and correlated noise would otherwise pass for peaks.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from curvewise.data.rows import Rows
from curvewise.data.weighting import in_order_of_x, rounding_sd
from curvewise.errors import FitError, InputError
from curvewise.kernels.arrays import Array
from curvewise.kernels.linearising import LEAST_PIVOT, factorise
from curvewise.linalg.triangle import Triangle
from curvewise.models.base import Model
from curvewise.models.peaks import AMPLITUDE, CENTER, FORM, MAX_PEAKS, WIDTH
from curvewise.models.sums import CalledSum, sum_of
from curvewise.objective.levenberg import Dense, minimise
from curvewise.regression.constraints import Box, Constraints, box_of

# The constant in the evidence, and what one more parameter of shape adds to it.
_OCCAM, _OCCAM_OF_FORM = 1.0, 1.0
# How many places are tried before a step fails.
_PLACES = 3
# The fewest splines that are tried, and about what each part adds to -2 ln(evidence).
_FEWEST, _COST_OF_SPLINE, _COST_OF_PEAK = 6, 3.0, 30.0
# How many doubtful steps may follow each other: slight ones, and ones that gain a crowd's share.
_PATIENCE, _CROWD = 4, 32
# Descents end at this many standard errors, or iterations.
_TOLERANCE, _ITERATIONS = 0.1, 25
# That of a standard normal variable.
_MEDIAN_SQUARE = 0.455


class State(NamedTuple):
    """A line of `table` for each peak, the baseline's parameters, and the weighted residual sum."""

    table: Array
    baseline: Array
    rss: float = math.inf


class PeakSearch:
    """Looks for the peaks of a sum's term on a `baseline`, the rest of the sum.

    `limits` is a box whose arrays have a line for each peak that the user has placed, and a last
    one for all others. `base` is the baseline's box, with a start.
    """

    def __init__(self, peaks: Any, limits: Box, baseline: Model, base: Box, rows: Rows) -> None:
        self.peaks, self.limits, self.baseline, self.base = peaks, limits, baseline, base
        self.rows = rows = in_order_of_x(rows)
        self.with_count: Callable[[int], Any] = cache(peaks.with_count)
        self.sign, self.placed = -1 if peaks.dips else 1, len(limits.start) - 1
        self.weights = np.broadcast_to(1 / np.asarray(rows.errors), rows.n)
        self.range, steps = float(np.ptp(rows.x)), np.diff(rows.x)
        if not self.range:
            raise InputError("All rows have the same x, so there are no peaks to find.")
        # One row cannot tell a narrower peak from a spike. A wider one is part of the baseline.
        self.narrowest = float(np.quantile(steps[steps > 0], 0.1))
        self.widest = self.range * (2 / max(baseline.size, 2) if peaks.n is None else 2)
        # Noise is no smaller than what rounding leaves, of readings or of arithmetic.
        self.least_variance = max(6 * rounding_sd(rows) ** 2, (1e-7 * np.ptp(rows.y)) ** 2, 1e-280)
        self.columns = baseline.jacobian(rows.x, base.start) if baseline.is_linear else None
        if self.columns is not None:
            self.known = baseline.evaluate(rows.x, np.zeros(baseline.size))

    def run(self) -> State:
        """The peaks that were placed come first, and the others in order of their centers."""
        wanted, size = self.peaks.n, len(self.peaks.line.names)
        room = min(MAX_PEAKS, (self.rows.n - self.baseline.size) // (size + 2))
        state = self._descend(State(np.empty((0, len(self.peaks.roles))), self.base.start))
        sure, doubts = state, 0.0
        most = room if wanted is None else max(wanted, min(wanted + 2, room))
        while len(state.table) < most and doubts < 1:
            state, is_owed = self._reweigh(state), len(state.table) < (wanted or 0)
            if (larger := self._grow(state, is_owed)) is None:
                break
            cautious, bold = self._support(state, larger, larger, -1)
            if cautious > 0 or is_owed:
                sure, doubts = larger, 0.0
            elif bold > 0:
                # Peaks that are yet to be found pass for noise, so a later step may confirm this.
                is_slight = larger.rss > (1 - 1 / _CROWD) * state.rss
                doubts += 1 / (_PATIENCE if is_slight else _CROWD)
            else:
                break
            state = larger
        state = self._eliminate(self._reweigh(sure))
        placed, table = np.split(state.table, [self.placed])
        if wanted is None and not self.peaks.is_shared[WIDTH]:
            table = table[(self.narrowest < table[:, WIDTH]) & (table[:, WIDTH] < self.widest)]
        return state._replace(table=np.vstack([placed, table[table[:, CENTER].argsort()]]))

    def _grow(self, state: State, is_owed: bool) -> State | None:
        """The best fit with one more peak. The search ends at the first that is clearly real."""
        best = None
        for starts in self._proposals(state, is_owed):
            for table in starts:
                trial = self._descend(state._replace(table=table))
                best = trial if best is None or trial.rss < best.rss else best
            if best is not None and self._support(state, best, best, -1)[1] > 0:
                break
        return best

    def _proposals(self, state: State, is_owed: bool) -> Iterator[list[Array]]:
        """For each promising place, the tables to descend from."""
        x, table, count = self.rows.x, state.table, len(state.table)
        block = self._block(state)
        gains, heights, centers, widths = _matched_filter(x, block, self.weights, self.sign)
        if count < self.placed:
            gains = np.where(
                abs(centers - self.limits.start[count, CENTER]) < widths / 2, gains, -1
            )
        gains[widths > self.widest] = -1
        # The filter is linear, and so may see only a part of what a descent gains.
        least = -math.inf if is_owed else 6 * min(self._local(block[-1], 0), state.rss / len(x))
        for _ in range(_PLACES):
            if gains[best := gains.argmax()] <= least:
                return
            center, width, starts = centers[best], widths[best], []
            for form in self.peaks.line.starts:
                line = np.array(
                    [center, 1.0, width, form][: len(self.peaks.line.names)]
                    + [0.0] * self.peaks.shirley
                )
                line = np.where(self.peaks.is_shared, table[0], line) if count else line
                given = self.limits.start[min(count, self.placed)]
                line = np.where(np.isnan(given) | (self.peaks.is_shared & (count > 0)), line, given)
                line[AMPLITUDE] = self.sign * max(heights[best], 0.0)
                starts.append(np.vstack([table, line]))
            distances = abs(table[:, CENTER] - center) / table[:, WIDTH]
            if count >= max(self.placed, 1) and distances.min() < 1.5:
                starts.append(_split(table, int(distances.argmin()), self.peaks.is_shared[WIDTH]))
            yield starts
            gains[abs(centers - center) < np.maximum(widths, width)] = -1

    def _eliminate(self, state: State) -> State:
        """Remove the least supported peak, for as long as there are too many or it is doubtful."""
        wanted, fullest = self.peaks.n, state
        while len(state.table) > max(wanted or 0, self.placed):
            trials = []
            for index in self._weakest(state):
                smaller = self._descend(state._replace(table=np.delete(state.table, index, axis=0)))
                trials.append((self._support(smaller, state, fullest, index)[0], index, smaller))
            support, _, smaller = min(trials)
            if wanted is None and support > 0:
                break
            state = smaller
        return state

    def _weakest(self, state: State) -> list[int]:
        """The peaks whose heights are the fewest standard errors from zero, and any of no use."""
        block = self._block(state)
        places = self.with_count(len(state.table)).places[:, AMPLITUDE]
        lengths = np.linalg.norm(block[:-1], axis=1)
        unit = block[:-1] / np.where(lengths > 0, lengths, 1.0)[:, None]
        variances = np.linalg.inv(unit @ unit.T + 1e-12 * np.eye(len(unit))).diagonal()
        scores = np.square(state.table[:, AMPLITUDE] * lengths[places]) / variances[places]
        order = scores[self.placed :].argsort() + self.placed
        is_weak = scores[order] < 100 * state.rss / self.rows.n
        return order[: np.clip(is_weak.sum(), 1, 4)].tolist()

    def _support(
        self, smaller: State, larger: State, judge: State, index: int
    ) -> tuple[float, float]:
        """Twice the log of the odds on a peak: by a cautious estimate of the noise, and a bold one.

        The noise is that in the residuals of `judge`.
        """
        width = larger.table[index, WIDTH]
        residuals, freedom = self._block(judge, False)[-1], self._freedom(judge)
        # A smooth misfit of the baseline is not noise at the scale of a peak.
        whole = min(self._serial_variance(residuals, freedom), 2 * self._local(residuals, width))
        has_form = len(self.peaks.line.names) > FORM and not self.peaks.is_shared[FORM]
        occam = 2 * math.log(max(self.range / width, 3.0)) + _OCCAM + _OCCAM_OF_FORM * has_form

        def odds(variance: float) -> float:
            fall = freedom * math.log1p(max(smaller.rss - larger.rss, 0.0) / variance / freedom)
            return fall - occam - 3 * math.log(max(fall, 3.0))

        return odds(whole), odds(min(whole, self._local(residuals, width / 4)))

    def _freedom(self, state: State) -> int:
        return max(self.rows.n - self.with_count(len(state.table)).size - self.baseline.size, 1)

    def _serial_variance(self, residuals: Array, freedom: int) -> float:
        """The variance that each row adds to a long sum, if the noise is autoregressive."""
        n, squares = len(residuals), residuals @ residuals + self.least
        serial = np.clip(residuals[1:] @ residuals[:-1] / squares - 2 / math.sqrt(n), 0, 1 - 1 / n)
        return max(float(squares / freedom * (1 + serial) / (1 - serial)), self.least)

    def _local(self, residuals: Array, length: float) -> float:
        """The same for sums over this length of x, from their median second difference."""
        step = max(int(len(residuals) * min(length / self.range, 1 / 30)), 1)
        sums = np.append(0, residuals.cumsum())
        for _ in range(3):
            sums = sums[step:] - sums[:-step]
        if len(sums) < 30:
            return math.inf
        return max(float(np.median(np.square(sums))) / (_MEDIAN_SQUARE * 6 * step), self.least)

    @property
    def least(self) -> float:
        """The least variance of a weighted residual."""
        return float(self.least_variance * self.weights.min() ** 2)

    def _reweigh(self, state: State) -> State:
        """Weigh the rows by the noise about this fit, and give its residual sum in those terms."""
        rows, errors = self.rows, self.rows.errors
        residuals = self.residuals(state)
        variance = _variance_function(rows.x, rows.y - residuals, residuals / errors)
        self.weights = 1 / np.sqrt(np.maximum(variance * errors**2, self.least_variance))
        return self._descend(state)

    def residuals(self, state: State) -> Array:
        return self._block(state, False)[-1] / self.weights

    def _block(self, state: State, with_jacobian: bool = True) -> Array:
        """The weighted Jacobian, and below it the weighted residuals."""
        peaks, x = self.with_count(len(state.table)), self.rows.x
        params = np.empty(peaks.size)
        params[peaks.places] = state.table
        own = peaks.value_and_columns(x, params, np.arange(peaks.size * with_jacobian))
        if self.columns is not None:
            curve, columns = self.known + state.baseline @ self.columns, self.columns
        else:
            lines = self.baseline.value_and_columns(
                x, state.baseline, np.arange(self.baseline.size)
            )
            curve, columns = lines[0], lines[1:]
        block = np.vstack([own[1:], columns, self.rows.y - curve - own[0]])
        block *= self.weights
        return block

    def _descend(self, state: State) -> State:
        places = (peaks := self.with_count(len(state.table))).places
        lines = np.minimum(np.arange(len(places)), self.placed)
        lower, upper = self.limits.lower[lines], self.limits.upper[lines]
        ranges: dict[int, Any] = {
            CENTER: self.rows.x[[0, -1]],
            WIDTH: (self.narrowest, self.widest),
        }
        for role, ends in (ranges | {AMPLITUDE: sorted([0, self.sign * math.inf])}).items():
            lower[:, role], upper[:, role] = (
                np.clip(end, lower[:, role], upper[:, role]) for end in ends
            )
        box = np.empty((3, peaks.size + self.baseline.size))
        box[:, places] = state.table, lower, upper
        box[:, peaks.size :] = state.baseline, self.base.lower, self.base.upper
        linear = np.zeros(box.shape[1], bool)
        linear[places[:, AMPLITUDE]], linear[peaks.size :] = True, self.baseline.is_linear

        def linearise(point: Array) -> Dense:
            block = self._block(State(point[places], point[peaks.size :]))
            # The Gram matrix is faster than QR, where it keeps enough digits.
            products = np.triu(block @ block.T)
            if factorise(products, np.empty(len(point)), LEAST_PIVOT**2):
                return Dense(Triangle(products, self.rows.n))
            return Dense(Triangle.of_block(block))

        start = Box(*box).starting(box[0])
        point, rss, _, _ = minimise(
            linearise, start, linear=linear, tolerance=_TOLERANCE, iterations=_ITERATIONS
        )
        return State(point[places], point[peaks.size :], rss)


def _split(table: Array, index: int, shares_width: bool) -> Array:
    """With two peaks in place of one."""
    table = np.vstack([table, table[index]])
    table[[index, -1], CENTER] += np.array([-0.25, 0.25]) * table[index, WIDTH]
    table[[index, -1], AMPLITUDE] *= 0.7
    table[[index, -1], WIDTH] *= 1 if shares_width else 0.7
    return table


def _matched_filter(x: Array, block: Array, weights: Array, sign: int) -> Array:
    """The gain, height, center and width of Gaussians of all widths, added to a linearised fit.

    The gain is the score test's, in which the parameters that are there already may move too.
    """
    lengths = np.linalg.norm(block[:-1], axis=1)
    unit = block[:-1][lengths > 0] / lengths[lengths > 0, None]
    values, vectors = np.linalg.eigh(unit @ unit.T)
    basis = (vectors[:, values > 1e-13] / np.sqrt(values[values > 1e-13])).T @ unit
    lines = np.vstack([basis, block[-1] - (basis @ block[-1]) @ basis, weights]) * weights
    found, n = [], len(x)
    for rows in (2 << octave for octave in range(max(n // 4, 1).bit_length())):
        reach, stride = 5 * rows // 4, max(rows // 4, 1)
        bump = 0.5 ** np.square(2 * np.arange(-reach, reach + 1) / rows)
        windows = sliding_window_view(np.pad(lines, ((0, 0), (reach, reach))), len(bump), axis=1)
        sums, norms = (
            np.einsum("ijk,k", windows[:-1, ::stride], bump),
            windows[-1, ::stride] @ bump**2,
        )
        norms = np.maximum(norms - np.square(sums[:-1]).sum(axis=0), 1e-6 * norms)
        heights, at = sign * sums[-1] / norms, np.arange(0, n, stride)
        first, last = np.maximum(at - rows // 2, 0), np.minimum(at + rows // 2, n - 1)
        widths = (x[last] - x[first]) * rows / (last - first)
        found.append([heights * np.abs(heights) * norms, heights, x[at], widths])
    return np.hstack(found)


def _variance_function(x: Array, curve: Array, residuals: Array) -> Array:
    """The variance of each row: constant, unless it decisively grows with the curve or drifts.

    It is fitted to second differences, which a smooth misfit hardly moves.
    """
    n = len(x)
    squares = np.pad(np.square(np.diff(residuals, 2)) / 6, 1, "edge") if n > 2 else np.ones(n)
    constant = np.full(n, squares.mean())
    if not (constant[0] and n >= 30):
        return constant
    level = (curve - curve.min()) / (np.ptp(curve) or 1.0)
    ramps = np.maximum(1 - np.abs(np.linspace(0, 3, n) - np.arange(4)[:, None]), 0)
    terms, squares = np.vstack([ramps, level, level**2]) + 1e-9, squares / constant[0]
    shares = np.ones(len(terms))
    # The multiplicative steps that maximise a gamma likelihood keep every share positive.
    for _ in range(30):
        precision = 1 / (shares @ terms + 1e-9)
        shares *= (terms @ (squares * precision**2)) / (terms @ precision)
    variance = shares @ terms + 1e-9
    gain = n - np.sum(squares / variance + np.log(variance))
    return constant * variance if gain > 40 else constant


def locate(model: Any, rows: Rows, box: Box, multistart: Callable[..., Any]) -> Model:
    """The sum with its number of peaks settled, and a `guess` at its parameters.

    `multistart` finds a start for a baseline that is not linear, as one with other peaks is not.
    """
    if model.lacks_count and model.peaks[1:]:
        raise InputError("With several Peaks in a sum, each needs its number. Give n to all.")
    peaks, places = [each for each in model.peaks if each[0].size][-1]

    def with_count(count: int) -> list[Model]:
        return [peaks.with_count(count) if term is peaks else term for term in model.summands]

    baseline = CalledSum(*with_count(0))
    if peaks.shirley and not baseline.size:
        raise InputError("A Shirley step needs a level to start from. Add cw.Polynomial(0).")
    base = Box(*(np.delete(array, places) for array in box))
    if baseline.is_linear:
        base = base.starting(np.nan_to_num(base.start))
    else:
        base = base.starting(multistart(sum_of(with_count(0), rows), rows, base).distinct[0].point)
    limits, is_placed = _limits(peaks, np.array(box)[:, places])
    table, values = _on_stiffest_baseline(peaks, limits, baseline, base, rows)
    if peaks.n is None:
        if not (len(table) or baseline.size):
            raise FitError("No peak stands out from the noise. Add a baseline, or give n.")
        model = sum_of(with_count(len(table)), rows)
        places = model.peaks[0][1]
    else:
        table = table[np.argsort(~is_placed, kind="stable").argsort()]
    guess = np.empty(model.size)
    guess[places], guess[np.delete(np.arange(model.size), places)] = table, values
    return model.having(guess=guess)


def _limits(peaks: Any, boxes: Array) -> tuple[Box, Any]:
    """The `limits` of a search from the user's box of each peak, and which peaks they place."""
    centers = boxes[:, :, CENTER]
    with np.errstate(invalid="ignore"):  # A center between two bounds is as good as placed.
        centers[0] = np.where(np.isnan(centers[0]), centers[1:].mean(axis=0), centers[0])
    is_placed, one = np.isfinite(centers[0]), peaks.with_count(1)
    free = np.array(box_of(Constraints(bounds=one.domain), one.names))[:, one.places]
    free = np.where(peaks.is_shared, boxes[:, :1], free)
    return Box(*np.concatenate([boxes[:, is_placed], free], axis=1)), is_placed


def _on_stiffest_baseline(
    peaks: Any, limits: Box, baseline: Any, base: Box, rows: Rows
) -> tuple[Array, Array]:
    """The table of peaks, and the baseline's parameters.

    Many splines would swallow the peaks. So it is also tried with fewer, and the rough evidence of
    each search decides.
    """
    if (
        not baseline.is_linear
        or base.is_confined
        or _coarse(baseline, _FEWEST).size == baseline.size
    ):
        return PeakSearch(peaks, limits, baseline, base, rows).run()[:2]
    found: list[tuple[PeakSearch, State]] = []
    while not found or found[-1][0].baseline.size < baseline.size:
        coarse = _coarse(baseline, _FEWEST << len(found))
        free = box_of(None, coarse.names).starting(np.zeros(coarse.size))
        found.append((search := PeakSearch(peaks, limits, coarse, free, rows), search.run()))

    def cost(search: PeakSearch, state: State) -> float:
        squares = np.sum(np.square(search.residuals(state) * found[0][0].weights)) + search.least
        occam = _COST_OF_SPLINE * search.baseline.size + _COST_OF_PEAK * len(state.table)
        return rows.n * math.log(squares) + occam

    search, state = min(found, key=lambda each: cost(*each))
    curve = search.baseline.evaluate(rows.x, state.baseline) - baseline.evaluate(rows.x, base.start)
    return state.table, base.start + np.linalg.lstsq(
        baseline.jacobian(rows.x, base.start).T, curve
    )[0]


def _coarse(baseline: Any, size: int) -> Model:
    return CalledSum(*(term.coarsened(size) for term in baseline.terms))
