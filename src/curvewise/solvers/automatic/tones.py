"""Finds the frequencies at which the automatic curve tries a wave."""

import math
from collections.abc import Iterator

import numpy as np

from curvewise.data.rows import Rows
from curvewise.kernels.arrays import Array
from curvewise.models.forms import MOST_CYCLES, Form

# Frequencies are tried this many times in each cycle, on this many cells for the shortest cycle.
_FINENESS = 8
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
