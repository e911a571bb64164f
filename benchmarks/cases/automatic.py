"""The automatic curve and its band, beside smoothers that also choose their own penalty."""

from functools import partial

import numpy as np

import curvewise as cw
from benchmarks.harness import Case, Race


def _peak_on_a_wave(x):
    return np.sin(2 * np.pi * x) + np.exp(-0.5 * ((x - 0.6) / 0.04) ** 2)


def _staircase(x):
    return np.floor(3.5 * x)


def _ours(x, y, grid):
    return cw.fit(x, y).band(grid).mean


def _scipy(x, y, grid):
    from scipy.interpolate import make_smoothing_spline

    return make_smoothing_spline(x, y)(grid)


def _pygam(x, y, grid):
    from pygam import LinearGAM

    model = LinearGAM().gridsearch(x[:, None], y, progress=False)
    model.confidence_intervals(grid)
    return model.predict(grid)


def _race(curve, n):
    x, grid = np.linspace(0, 1, n), np.linspace(0, 1, 400)
    y = curve(x) + 0.2 * curve(grid).std() * np.random.default_rng(0).normal(size=n)

    def check(ours, theirs):
        errors = [np.linalg.norm(each - curve(grid)) for each in (ours, theirs)]
        assert errors[0] <= errors[1], errors

    # SciPy's time grows in proportion to the rows, and is the slower beyond a few hundred.
    peers = {"make_smoothing_spline": _scipy} if n <= 1000 else {}
    peers["pyGAM gridsearch"] = _pygam
    sides = {name: partial(peer, x, y, grid) for name, peer in peers.items()}
    return Race(partial(_ours, x, y, grid), sides, check)


CASES = [
    Case("automatic curve and band, 100 points", partial(_race, _peak_on_a_wave, 100)),
    Case("automatic curve and band, 1000 points", partial(_race, _peak_on_a_wave, 1000)),
    Case("automatic curve and band, 1e5 points", partial(_race, _peak_on_a_wave, 100_000), 10),
    Case("automatic curve and band, 30 points of a decay", partial(_race, lambda x: 0.02**x, 30)),
    Case("automatic curve and band, 5000 points of steps", partial(_race, _staircase, 5000)),
]
