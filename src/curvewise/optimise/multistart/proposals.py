"""Proposal distributions for initial guesses: rows, scales and frequencies that suit the data.

Rows are drawn in proportion to the square of the smoothed residuals r of the best curve so far,
plus a floor. Frequencies are drawn near the peaks of the periodogram |sum(r[j] exp(-i w x[j]))|.
Scales are log-uniform about the ranges of x and y, so that no draw depends on their units.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np

from curvewise.data.rows import Rows
from curvewise.kernels.arrays import Array
from curvewise.kernels.fingerprint import scan
from curvewise.kernels.multistart import draw_pairs
from curvewise.optimise.multistart.whiteness import strongest_bump

_MOST_CELLS = 1 << 18
# The powers of x and of y that a parameter's unit may have, with the common ones repeated.
_UNITS = np.array(
    [(0, 0), (1, 0), (-1, 0), (0, 1)] * 4
    + [(2, 0), (-2, 0), (-3, 0), (0, -1), (-1, 1), (1, 1), (-1, -1)]
)
# What a frequency may be of a peak's: the square of a wave, for one, shows at twice its own.
_RATIOS = np.array([1] * 9 + [0.5, 0.5, 1 / 3, 2])


def is_narrow(x: Array) -> bool:
    """Whether x covers so narrow a band that only its differences from a place matter."""
    for j in range(x.shape[1]):
        low, high, _ = scan(x[:, j].ravel())
        if not 10 * (high - low) < max(low, -high):
            return False
    return True


class Proposals:
    """Random places, frequencies and sizes that suit rows in order of x.

    The `residuals` are weighted. `wider` returns the x and residuals of more rows, if any.
    `first` are the proposals from before any curve was taken off.
    """

    def __init__(
        self,
        rows: Rows,
        residuals: Array,
        rng: np.random.Generator,
        wider: Any = None,
        first: "Proposals | None" = None,
    ) -> None:
        self.rows, self.residuals, self.rng = rows, residuals, rng
        self._wider, self._first = wider, first
        self.x, self.y = rows.x.ravel().reshape(rows.n, -1), rows.y.ravel()[:, None]
        if rows.is_complex:
            self.x = np.ascontiguousarray(self.x[:, :-1])
            if self.x.shape[1] == 1 and np.ptp(rows.responses):
                # Each part of a complex reading is joined by the other at the same x.
                x, parts = self.x[:, 0], (rows.responses == code for code in (0, 1))
                self.y = np.column_stack([np.interp(x, x[own], rows.y[own]) for own in parts])
        self.is_narrow, self._bump = is_narrow(self.x), strongest_bump(residuals) or (0, 0)

    def factors(self, count: int, low: float, high: float, negative: float = 0.0) -> Array:
        """Numbers between 10**low and 10**high, of which the share `negative` are negated."""
        size, sign = self.rng.random((2, count))
        return np.copysign(10 ** (low + (high - low) * size), sign - negative)

    def uniform_with_pairs(self, count: int, width: int, places: Any) -> Array:
        """Uniform draws `(count, width)`, with a pair of rows from each of the columns `places`.

        A pair is x at an anchor, drawn where residuals are large, then x and y at another row.
        """
        draws, room = self.rng.random((count, width)), np.empty(self.rows.n)
        draw_pairs(self.residuals, *self._bump, self.x, self.y, places, room, draws)
        return draws

    def blind(self, count: int, unit: Any = (math.nan, math.nan)) -> Array:
        """Guesses from the scales of x and y, to the two powers in `unit`. A NaN power is drawn."""
        rng, columns = self.rng, self.rng.integers(self.x.shape[1], size=count)
        pairs = self.uniform_with_pairs(count, 2 * self.x.shape[1] + 2, np.zeros(1, np.int64))
        places = pairs[np.arange(count), columns]
        spans = np.ptp(self.x, axis=0)[columns]
        places = np.where(places != 0, places, spans)
        lengths = np.where((rng.random(count) < 0.8) & (spans > 0), spans, np.abs(places))
        lengths = lengths * self.factors(count, -1.7, 0.3)
        x_powers, y_powers = np.where(np.isnan(unit), self._one_of(_UNITS, count), unit).T
        with np.errstate(all="ignore"):
            sizes = lengths**x_powers * float(np.abs(self.rows.y).max() or 1) ** y_powers
            values = sizes * self.factors(count, -0.6, 0.6, 0.2)
        may_be_place = not (np.abs(np.subtract(unit, (1, 0))) > 0).any()
        values = np.where(rng.random(count) < 0.2 * may_be_place, places, values)
        return np.where(np.isfinite(values) & (values != 0), values, 1.0)

    def frequencies(self, count: int, *, may_beat: bool = False) -> Array:
        """Radians for each unit of x: mostly the periodogram's peaks, or simple ratios of them.

        Waves that multiply each other (`may_beat`) show only their sums and differences.
        """
        peaks, lowest, highest = self._spectrum
        kind, place = self.rng.random((2, count))
        chosen = self._favouring_first(peaks, count)
        if self._first is not None:
            # A curve that is nearly right has taken the true frequency out of the residuals.
            peaks = self._first._spectrum[0]
            chosen = np.where(place < 0.35, self._favouring_first(peaks, count), chosen)
        if may_beat:
            other = self._favouring_first(peaks, count)
            beats = np.where(kind < 0.1, (chosen + other) / 2, np.abs(chosen - other))
            chosen = np.where((kind < 0.35) & (beats > lowest), beats, chosen)
        chosen = chosen * self._one_of(_RATIOS, count)
        chosen = np.minimum(chosen + lowest * self.rng.normal(0, 0.3, count), highest)
        return np.where(kind < 0.75, chosen, lowest * (highest / lowest) ** place)

    def rotations(self, count: int) -> Array:
        """`frequencies` of a complex wave, which have a sign, and may be far less than a turn."""
        if not self.rows.is_complex:
            return self.frequencies(count) * self.factors(count, 0, 0, 0.5)
        peaks, unit = self._complex_spectrum
        kind, spread = self.rng.random(count), unit * self.rng.normal(0, 0.5, count)
        chosen = np.where(kind < 0.5, self._favouring_first(peaks, count), peaks[0])
        # The formula may write the wave as its conjugate, or divide by it.
        return np.where(kind < 0.1, -chosen, chosen) + spread

    @cached_property
    def _complex_spectrum(self) -> tuple[Any, float]:
        """The strongest frequencies of y and then of the residuals, and the step between two."""
        x, span = self.x[:, 0], float(np.ptp(self.x[:, 0])) or 1.0
        cells, units = self.rows.n, 1j**self.rows.responses
        places, tops = np.rint((x - x.min()) * (cells / span)).astype(int), []
        for values in (self.rows.y, self.residuals):
            binned = np.zeros(8 * cells, complex)
            np.add.at(binned, places, values * units)
            power = np.abs(np.fft.fft(binned))
            is_top = (power >= np.roll(power, 1)) & (power >= np.roll(power, -1))
            is_top[2 * cells + 1 : 6 * cells] = False  # Aliases, on evenly spaced rows.
            tops.append(np.argsort(-power * is_top)[:8])
        signed = (np.ravel(tops, "F") + 4 * cells) % (8 * cells) - 4 * cells
        return signed.astype(float) * (unit := 0.25 * math.pi / span), unit

    def carriers(self, count: int) -> Array:
        """The middles of pairs of the data's peaks: a modulated wave may have none of its own."""
        return self._peak_pairs(count).mean(axis=0)

    def spacings(self, count: int) -> Array:
        """The gaps between the data's peaks, which are multiples of a modulation's frequency."""
        first, second = self._peak_pairs(count)
        return np.abs(first - second) / self._one_of(np.array([1, 1, 2, 2, 3, 4]), count)

    def _peak_pairs(self, count: int) -> Array:
        peaks, lowest, _ = (self._first or self)._spectrum
        chosen = self._favouring_first(peaks, 2 * count) + lowest * self.rng.normal(
            0, 0.3, 2 * count
        )
        return chosen.reshape(2, count)

    def wave_vectors(self, count: int, columns: list[int]) -> Array:
        """`(count, columns)`: radians for each unit of these columns of x, like `frequencies`."""
        x, most = self.x[:, columns], _MOST_CELLS ** (1 / len(columns))
        spans = np.where(np.ptp(x, axis=0) > 0, np.ptp(x, axis=0), 1.0)
        # On a grid this is its own cells. Scattered rows get as many as they could resolve.
        limit = max(min(4 * len(x) ** (1 / len(columns)), most / 3), 1)
        cells = np.array([min(len(np.unique(column)) - 1, limit) or 1 for column in x.T], int)
        binned = np.zeros(2 * cells + 1)
        places = np.rint((x - x.min(axis=0)) / spans * cells).astype(int)
        np.add.at(binned, tuple(places.T), self.residuals - self.residuals.mean())
        tops = np.argsort(-np.abs(np.fft.fftn(binned)), axis=None)[:64]
        indices = np.transpose(np.unravel_index(self._favouring_first(tops, count), binned.shape))
        indices = (indices + cells) % binned.shape - cells + self.rng.normal(0, 0.3, indices.shape)
        ratios = self.rng.choice([1, 1, 1, 1, 0.5], (count, 1))
        return 2 * math.pi * ratios * indices / binned.shape * cells / spans

    def _one_of(self, options: Any, count: int) -> Any:
        """Like `rng.choice`, which spends far longer on checking its arguments."""
        return options[(len(options) * self.rng.random(count)).astype(int)]

    def _favouring_first(self, ranked: Any, count: int) -> Any:
        """Draws from `ranked`, with a probability of about 1/rank."""
        return ranked[(len(ranked) ** self.rng.random(count)).astype(int) - 1]

    @cached_property
    def _spectrum(self) -> tuple[Array, float, float]:
        """The strongest frequencies, from the residuals binned on a fine grid, and their limits."""
        x, residuals = (self.rows.x, self.residuals) if self._wider is None else self._wider()
        x = x.reshape(len(x), -1)[:, 0]
        ordered = np.sort(x)
        spacings = np.sort(ordered[1:] - ordered[:-1])
        if not len(spacings := spacings[spacings > 0]):
            return np.ones(1), 1.0, 1.0
        span = float(ordered[-1] - ordered[0])
        # Uneven rows resolve frequencies beyond the limit of their median spacing.
        cycles = min(0.5 * span / spacings[3 * len(spacings) // 10], _MOST_CELLS / 4)
        cells = 1 << min(math.ceil(math.log2(8 * cycles)), _MOST_CELLS.bit_length() - 1)
        binned = np.bincount(
            np.rint((x - ordered[0]) * (cells / span)).astype(int), residuals - residuals.mean()
        )
        power = np.abs(np.fft.rfft(binned, 4 * cells))[: int(4 * cycles) + 2]
        tops = 1 + np.flatnonzero((power[1:-1] >= power[:-2]) & (power[1:-1] >= power[2:]))
        tops = tops[np.argsort(-power[tops])[:16]] if len(tops) else np.array([2])
        unit = 0.5 * math.pi / span
        return unit * np.append(tops, tops[0]), unit, 4 * unit * cycles


class UniformProposals(Proposals):
    """For curves not yet seen, in which any place and any frequency is as likely as another."""

    def frequencies(self, count: int, *, may_beat: bool = False) -> Array:
        _, lowest, highest = self._spectrum
        return lowest + (highest - lowest) * self.rng.random(count) ** 1.5
