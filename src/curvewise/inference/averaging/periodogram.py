"""The periodogram, whose peak is the frequency at which the automatic curve tries a wave.

    I(f) = |Σ w[i] r[i] exp(-2πi f x[i])|²,    for weights w and detrended residuals r

Schuster (1898), On the investigation of hidden periodicities, Terr. Magn. 3, 13.
"""

import math
from collections.abc import Iterator

import numpy as np

from curvewise.data.rows import Rows
from curvewise.kernels.arrays import Array
from curvewise.models.forms import MOST_CYCLES, MOST_HARMONICS, Form

# Frequencies are tried this many times in each cycle, on this many cells for the shortest cycle.
_FINENESS = 8
# With fewer cycles than this, harmonics could draw any curve at all.
_LEAST_REPEATS = 1.75
# Keeps cells away from evenly spaced x, where rounding would decide the side.
_PHASE = math.sqrt(2) - 1


def wave_forms(rows: Rows, places: Array, distinct: int) -> Iterator[Form]:
    """Waves at the periodogram's highest peak, before and after a trend is taken out.

    The rows' x, and their rising `places`, are positions from 0 to 1.
    """
    most = min((distinct - 2) // 2, MOST_CYCLES)
    if most < 3:
        return
    # A wave must not be so steady that it vouches for a gap wider than chance would leave.
    gap = np.diff(places).max()
    loosest = math.ceil(2.9 / gap) if gap > max(2 * math.log(distinct) / distinct, 0.097) else 1
    roots = np.broadcast_to(1 / rows.errors, rows.n)
    trends = np.linalg.qr(np.vander(2 * rows.x - 1, 4, increasing=True) * roots[:, None])[0]
    cells = 2 ** math.ceil(math.log2(_FINENESS * most))
    index = (rows.x.clip(0, 1) * cells + _PHASE).astype(np.intp)
    for shape, terms, least, counts in (("waves", 1, 1, (1, 3)), ("drifting waves", 4, 2, (1,))):
        left = rows.y * roots - trends[:, :terms] @ (rows.y * roots @ trends[:, :terms])
        spectrum = np.fft.rfft(np.bincount(index, left * roots), _FINENESS * cells)
        peak = np.abs(spectrum[_FINENESS * least : _FINENESS * most + 1]).argmax()
        for count in sorted({max(count, loosest) for count in counts}):
            yield Form(shape, count, least + int(peak) / _FINENESS)


def with_harmonics(rows: Rows, wave: Form, distinct: int) -> Form | None:
    """The pattern whose fundamental is a steady wave, with its period refined, if there is one."""
    count = min(MOST_HARMONICS, int(MOST_CYCLES / wave.cycles), (distinct - 4) // 3)
    if wave.count > 1 or wave.cycles < _LEAST_REPEATS or count < 2:
        return None
    roots, places = np.broadcast_to(1 / rows.errors, rows.n), rows.x - 0.5
    trends = np.vander(2 * places, 1 if wave.shape == "waves" else 4)
    orders, cycles = np.arange(1, min(count, 3) + 1), wave.cycles
    slope, size = np.zeros(rows.n), 1.0
    # Gauss-Newton steps in the frequency. The first pass only finds the amplitudes.
    for _ in range(3):
        waves = np.exp(2j * np.pi * cycles * np.outer(places, orders))
        columns = np.column_stack([waves.real, waves.imag, trends, slope / size]) * roots[:, None]
        solved = np.linalg.lstsq(columns.T @ columns, (rows.y * roots) @ columns, 1e-10)[0]
        amplitudes = solved[: len(orders)] - 1j * solved[len(orders) : 2 * len(orders)]
        cycles += np.clip(solved[-1] / size, -0.2, 0.2)
        # A complex matrix product would wake the BLAS's threads, which then spin on our cores.
        slope = (2j * np.pi * places * np.einsum("ij,j", waves, orders * amplitudes)).real
        size = np.abs(slope).max() or 1.0
    return Form(wave.shape.replace("waves", "harmonics"), count, round(float(cycles), 3))


def pooled(rows: Rows) -> Rows:
    """Many rows as their weighted mean in each cell, which shows the quickest wave as well."""
    cells = 2 ** math.ceil(math.log2(_FINENESS * MOST_CYCLES))
    if rows.n <= 2 * cells:
        return rows
    index = (rows.x.clip(0, 1) * cells + _PHASE).astype(np.intp)
    weights = np.broadcast_to(1 / np.square(rows.errors), rows.n)
    sums = np.array([np.bincount(index, weights * column) for column in (1, rows.x, rows.y)])
    weight, x, y = sums[:, sums[0] > 0]
    return Rows(x / weight, y / weight).replace(sigmas=1 / np.sqrt(weight))
