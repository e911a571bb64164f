"""Small data sets whose fits are known, and a simulated sparse regression."""

import numpy as np

LINE = np.arange(5.0), np.array([1.0, 3, 4, 8, 9])
# One draw of sin(2 pi x) with uniform noise.
_NOISY_SINE = """0.07905845 0.988091696 1.150262985 0.938865623 0.220848878 -0.107740041
    -0.965240854 -0.357653082 0.098922709 -0.187304487"""
SINE = np.arange(10) / 9, np.array(_NOISY_SINE.split(), float)


def sine(x):
    return np.sin(2 * np.pi * x)


def sparse_problem(rng, n, p, noise=1.0):
    """x, y, and the true slopes, of which only the first three are not zero."""
    x, slopes = rng.normal(size=(n, p)), np.r_[3.0, -2.0, 1.5, np.zeros(p - 3)]
    return x, 4 + x @ slopes + noise * rng.normal(size=n), slopes
