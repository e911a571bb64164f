"""Elementary and special functions on `Symbol`s, and one that `math` lacks."""

import math
from collections.abc import Sequence

import numpy as np

from curvewise.kernels.compiling import BORROW, FUSE, routine
from curvewise.kernels.simd import (
    Simd,
    always_fused,
    bits_down,
    bits_up,
    floor,
    fused,
    minimum,
    nearest,
    where,
)

# Constants in parts, so that their multiples come off an argument without rounding.
_LOG_2 = (0.6931471803691238, 1.9082149292705877e-10)
_PI = (3.141592653589793, 1.2246467991473532e-16, -2.9947698097183397e-33)
# Adding this leaves a whole number in the lowest bits.
_WHOLE = 2.0**52
# Polynomials, from the highest power down. The first two are Chebyshev interpolants: of
# 2 expm1(r) / r for |r| < log(2) / 2, and of (x + 4) erfcx(x) in (x - 4) / (x + 4) for x < 27.5.
_EXP = (
    *(5.021041274791402e-08, 5.525271448289445e-07, 5.511451085149287e-06),
    *(4.960300869399537e-05, 0.00039682539749600986, 0.0027777777864977198),
    *(0.016666666666652282, 0.08333333333314628, 0.3333333333333334),
    *(1.000000000000001, 2.0),
)
_ERFCX = (
    *(-6.4908971531292726e-09, 7.795146425282254e-09, 1.0509455114505459e-07),
    *(-9.387165423167133e-08, -8.273419350754581e-07, 1.445213604879321e-06),
    *(4.684025717941594e-06, -1.88742327031843e-05, -3.631784053369575e-06),
    *(0.0001768179077607062, -0.00045505334282245464, -0.00028096005015205045),
    *(0.006112055730143715, -0.026370053176802254, 0.07638151490463671),
    *(-0.17401093725226602, 0.3308515878781715, -0.5408538313128095),
    *(0.7732087022652342, -0.9765487290808863, 1.095995661000491),
)
# The same for 0.5 < x < 6, by least squares on the error in erf; and erf(x) / x in x² for x < 0.5.
_ERF_FAR = (
    *(8.799526189022282e-05, 0.00034439804300052365, -0.00028624169175408626),
    *(-0.00018882526000962914, 0.006122192587559786, -0.026395205074863613),
    *(0.07635924619633142, -0.1740211273597433, 0.3308486235046372),
    *(-0.5408543961830558, 0.7732086340449461, -0.9765487337975575, 1.095995660859427),
)
_ERF_NEAR = (
    *(1.4725865480556744e-06, -1.4845849259707869e-05, 0.00012053335124353741),
    *(-0.0008548297753674966, 0.00522397737302147, -0.026866170632887928),
    *(0.11283791670925353, -0.37612638903183476, 1.1283791670955126),
)
_ATANH = tuple(2 / k for k in range(21, 1, -2))
_ARCTAN = tuple((-1) ** (k // 2) / k for k in range(25, 1, -2))
_SIN = tuple((-1) ** (k // 2) / math.factorial(k) for k in range(21, 1, -2))


def _polynomial(coefficients: Sequence[float], x: Simd) -> Simd:
    value = coefficients[0]
    for coefficient in coefficients[1:]:
        value = fused(value, x, coefficient)
    return value


def _exponential(x: Simd) -> tuple[Simd, Simd, Simd]:
    """Three numbers for which exp(x) = (2 + slope * rest) * scale, where `rest` is small."""
    x = minimum(x, 710.0)
    # The last bits of this sum are the exponent of the scale.
    shifted = fused(x, 1 / math.log(2), _WHOLE + 1022.0)
    twos = shifted - (_WHOLE + 1022.0)
    rest = fused(twos, -_LOG_2[1], fused(twos, -_LOG_2[0], x))
    return _polynomial(_EXP, rest), rest, bits_up(shifted)


def exp(x: Simd) -> Simd:
    """Results below 1e-307 become zero."""
    slope, rest, scale = _exponential(x)
    return where(x < -707.0, 0.0, fused(slope, rest, 2.0) * scale)


def expm1(x: Simd) -> Simd:
    slope, rest, scale = _exponential(x)
    near = fused(slope * rest, scale, fused(scale, 2.0, -1.0))
    return where(abs(x) < 700.0, near, exp(x) - 1.0)


def log_of_size(x: Simd) -> Simd:
    """log |x|."""
    x = abs(x)
    # The boost keeps the exponent, and its negative, within the range of normal numbers.
    boosted = x * where(x < 1.0, 2.0**64, 2.0**-64)
    twos = bits_down(boosted * math.sqrt(2), _WHOLE) - (_WHOLE + 1023.0)
    near_one = boosted * bits_up((_WHOLE + 1023.0) - twos)
    ratio = (near_one - 1.0) / (near_one + 1.0)
    square, twos = ratio * ratio, twos - where(x < 1.0, 64.0, -64.0)
    small = fused(ratio * square, _polynomial(_ATANH, square), twos * _LOG_2[1])
    value = fused(twos, _LOG_2[0], fused(ratio, 2.0, small))
    return where(x == 0.0, -math.inf, where(x < math.inf, value, x))


def log(x: Simd) -> Simd:
    return where(x < 0.0, math.nan, log_of_size(x))


def log1p(x: Simd) -> Simd:
    """The logarithm of the rounded 1 + x, corrected for that rounding."""
    rounded = 1.0 + x
    correction = (x - (rounded - 1.0)) / rounded
    return log(rounded) + where(abs(correction) < 1.0, correction, 0.0)


def power(base: Simd, exponent: Simd, logarithm: Simd) -> Simd:
    """Given the `log_of_size` of the base."""
    size = exp(exponent * logarithm)
    half = exponent * 0.5
    signed = where(floor(half) == half, size, -size)
    value = where(base < 0.0, where(floor(exponent) == exponent, signed, math.nan), size)
    return where((exponent == 0.0) | (base == 1.0), 1.0, value)


def arctan2(y: Simd, x: Simd) -> Simd:
    """A series in the first octant, after taking off the nearest multiple of π/8."""
    up, across = abs(y), abs(x)
    least, most = where(across < up, across, up), where(across < up, up, across)
    ratio = where(least == most, where(most == 0.0, 0.0, 1.0), least / most)
    eighths = where(ratio < 0.19891, 0.0, where(ratio < 0.66818, 1.0, 2.0))
    tangent = where(eighths == 1.0, math.sqrt(2) - 1, eighths * 0.5)
    rest = (ratio - tangent) / fused(ratio, tangent, 1.0)
    square = rest * rest
    series = _polynomial(_ARCTAN, square)
    angle = fused(eighths, math.pi / 8, fused(rest * square, series, rest))
    angle = where(across < up, math.pi / 2 - angle, angle)
    angle = where(x < 0.0, math.pi - angle, angle)
    return where(y < 0.0, -angle, angle)


def wave(x: Simd, lead: float) -> Simd:
    """sin(x + lead * pi) for a lead of 0 or 1/2. NaN where x is too coarse to have a phase."""
    halves = nearest(fused(x, 1 / math.pi, lead))
    back = lead - halves
    rest = fused(back, _PI[2], always_fused(back, _PI[1], always_fused(back, _PI[0], x)))
    square = rest * rest
    series = _polynomial(_SIN, square)
    sign = fused(floor(halves * 0.5), 4.0, 1.0 - halves * 2.0)
    return where(abs(x) < 1e15, sign * fused(rest * square, series, rest), math.nan)


def _weideman(terms: int) -> tuple[float, list[float]]:
    """The scale and coefficients of Weideman's rational series for the Faddeeva function."""
    scale = math.sqrt(terms / math.sqrt(2))
    angles = np.arange(1 - 2 * terms, 2 * terms) * (math.pi / (2 * terms))
    squares = np.square(scale * np.tan(angles / 2))
    waves = np.cos(np.arange(terms, 0, -1)[:, None] * angles)
    sums = (waves * np.exp(-squares) * (scale**2 + squares)).sum(axis=1)
    return scale, (sums / (4 * terms)).tolist()


_SCALE, _FADDEEVA = _weideman(40)


def faddeeva(x: Simd, y: Simd) -> tuple[Simd, Simd]:
    """The real and imaginary parts of exp(-z²) erfc(-iz), for z = x + iy with y >= 0."""
    shifted = where(y < 0.0, math.nan, y + _SCALE)
    reciprocal = 1.0 / fused(shifted, shifted, x * x)
    # u + iv is 1 / (scale - iz), and the series is in (scale + iz) / (scale - iz).
    u, v = shifted * reciprocal, x * reciprocal
    s, t = fused(u, 2.0 * _SCALE, -1.0), v * (2.0 * _SCALE)
    real, imaginary = fused(s, _FADDEEVA[0], _FADDEEVA[1]), t * _FADDEEVA[0]
    for coefficient in _FADDEEVA[2:]:
        real, imaginary = (
            fused(-imaginary, t, fused(real, s, coefficient)),
            fused(real, t, imaginary * s),
        )
    real, imaginary = real * u - imaginary * v, real * v + imaginary * u
    real, imaginary = fused(real, 2.0, 1 / math.sqrt(math.pi)), imaginary * 2.0
    return real * u - imaginary * v, real * v + imaginary * u


def _erfcx(coefficients: Sequence[float], size: Simd) -> Simd:
    """exp(x²) erfc(x), for x from 0 to where erfc vanishes."""
    reciprocal = 1.0 / (size + 4.0)
    return _polynomial(coefficients, (size - 4.0) * reciprocal) * reciprocal


def erfc(x: Simd) -> Simd:
    size = minimum(abs(x), 27.5)
    scaled, square = _erfcx(_ERFCX, size), size * size
    # The last factor makes up for the rounding of the square.
    tail = exp(-square) * fused(always_fused(-size, size, square), scaled, scaled)
    return where(x < 0.0, 2.0 - tail, tail)


def erf(x: Simd, bell: Simd) -> Simd:
    """`bell` is exp(-x²), which the tape computes once for erf and its derivative."""
    far = fused(-bell, _erfcx(_ERF_FAR, minimum(abs(x), 6.0)), 1.0)
    return where(abs(x) < 0.5, x * _polynomial(_ERF_NEAR, x * x), where(x < 0.0, -far, far))


# The Bernoulli numbers B2, B4, ..., each over the factorial of its index.
_BERNOULLI = (1 / 12, -1 / 720, 1 / 30240, -1 / 1209600, 1 / 47900160, -691 / 1307674368000)


@routine(FUSE | BORROW)
def polygamma(order: float, x: float) -> float:
    """Derivative number `order + 1` of log gamma, by the Euler-Maclaurin sum."""
    if not (x > -1000.0 and 0.0 <= order <= 10.0):
        return math.nan
    total = 0.0
    while x < 20.0 + 2.0 * order:
        total += math.pow(x, -order - 1.0)
        x += 1.0
    term = math.pow(x, -order - 1.0)
    total += 0.5 * term + (term * x / order if order else -math.log(x))
    term *= (order + 1.0) / x
    for k in range(len(_BERNOULLI)):
        total += _BERNOULLI[k] * term
        term *= (order + 2.0 * k + 2.0) * (order + 2.0 * k + 3.0) / (x * x)
    return -math.pow(-1.0, order) * math.gamma(order + 1.0) * total
