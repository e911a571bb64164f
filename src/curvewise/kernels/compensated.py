"""Arithmetic with twice the digits of float64. A number is a pair: its high and low parts."""

from typing import Any

import numpy as np
from numba import float64
from numba.extending import intrinsic

from curvewise.kernels.arrays import Cube, OutVector, Vector
from curvewise.kernels.compiling import REORDER, kernel, routine


@intrinsic
def fma(_context: Any, a: Any, b: Any, c: Any) -> Any:
    """a*b + c, rounded once."""

    def generate(_target: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return float64(float64, float64, float64), generate


@routine(inline=True)
def exact_sum(a: float, b: float) -> tuple[float, float]:
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


@routine(inline=True)
def multiply_add(
    a: float, a_low: float, b: float, b_low: float, c: float, c_low: float
) -> tuple[float, float]:
    """a*b + c for three pairs. The low part is small beside the terms, not beside the result."""
    product = a * b
    total, error = exact_sum(product, c)
    return total, fma(a, b_low, fma(a_low, b, fma(a, b, -product))) + (error + c_low)


@routine(inline=True)
def _split_product(a: float, b: float, pivot: float) -> tuple[float, float]:
    """a*b as a multiple of the pivot's last digit, which adds up exactly, and the rest."""
    high = fma(a, b, pivot) - pivot
    return high, fma(a, b, -high)


@kernel(REORDER)
def _exact_dot(a: Vector, a_low: Vector, b: Vector, b_low: Vector) -> float:
    pivot = 0.0
    for i in range(len(b)):
        pivot += abs(a[i] * b[i])
    pivot *= 4.0
    high = low = 0.0
    for i in range(len(b)):
        exact, rest = _split_product(a[i], b[i], pivot)
        high += exact
        low += rest + a[i] * b_low[i] + a_low[i] * b[i]
    return exact_sum(high, low)[0]


@kernel()
def exact_gradient(
    out: OutVector, columns: Cube, y: Vector, sigmas: Vector, coefficients: Vector
) -> None:
    """Write the products of the weighted residuals with each column, and last with themselves.

    `columns[0]` and `columns[1]` are the high and low parts of a block.
    """
    count = len(y)
    high, low = np.empty(count), np.empty(count)
    for i in range(count):
        high[i], low[i] = y[i], 0.0
    for j in range(len(coefficients)):
        factor = -coefficients[j]
        for i in range(count):
            high[i], low[i] = multiply_add(
                columns[0, j, i], columns[1, j, i], factor, 0.0, high[i], low[i]
            )
    squares = 0.0
    for i in range(count):
        weight = 1.0 / (sigmas[i] * sigmas[i]) if len(sigmas) else 1.0
        residual, rest = exact_sum(high[i], low[i])
        high[i], low[i] = multiply_add(residual, rest, weight, 0.0, 0.0, 0.0)
        squares += high[i] * residual
    for j in range(len(coefficients)):
        out[j] = _exact_dot(columns[0, j], columns[1, j], high, low)
    out[len(coefficients)] = squares
