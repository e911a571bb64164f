"""The functions of the formula language, and their derivatives.

A function that others can express is one line of `COMPOSITES`. Any other is a line of
`PRIMITIVES` and an operation of the same name in `kernels/tape.py`.
"""

import inspect
import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from curvewise.models.formula.graph import ONE, ZERO, Node, apply, in_order

exp, log, sqrt, where = (partial(apply, name) for name in ("exp", "log", "sqrt", "where"))
less, _polygamma = partial(apply, "less"), partial(apply, "polygamma")
_ROOT_PI = math.sqrt(math.pi)


class Primitive(NamedTuple):
    """`compute` works on arrays. `partials(result, *operands)` gives the partial derivatives."""

    compute: Callable[..., Any]
    partials: Callable[..., tuple[Node | float, ...]]


def _special(name: str) -> Callable[..., Any]:
    def compute(*arguments: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(*arguments)

    return compute


def _next_power(power: Node, base: Node, exponent: Node) -> Node:
    """base ** (exponent - 1). A division costs less than a second general power."""
    if exponent.varies or not (exponent.names and base.varies):
        return base ** (exponent - 1)
    return where(base, power * (1 / base), ZERO ** (exponent - 1))


def _sech_squared(u: Node) -> Node:
    """Of -u / 2, from the parts that the tape has computed for tanh."""
    return 4 * exp(u) * (1 / (apply("expm1", u) + 2)) ** 2


def _faddeeva_gradient(x: Node, y: Node) -> tuple[Node, Node]:
    real, imaginary = apply("faddeeva_real", x, y), apply("faddeeva_imag", x, y)
    return 2 * (y * imaginary - x * real), 2 / _ROOT_PI - 2 * (x * imaginary + y * real)


PRIMITIVES = {
    "add": Primitive(np.add, lambda f, a, b: (1, 1)),
    "sub": Primitive(np.subtract, lambda f, a, b: (1, -1)),
    "neg": Primitive(np.negative, lambda f, a: (-1,)),
    "mul": Primitive(np.multiply, lambda f, a, b: (b, a)),
    "div": Primitive(np.divide, lambda f, a, b: (1 / b, -(f * (1 / b)))),
    "pow": Primitive(np.power, lambda f, a, b: (b * _next_power(f, a, b), f * log(a))),
    "less": Primitive(lambda a, b: np.less(a, b) * 1.0, lambda f, a, b: (0, 0)),
    "at_most": Primitive(lambda a, b: np.less_equal(a, b) * 1.0, lambda f, a, b: (0, 0)),
    "where": Primitive(np.where, lambda f, test, a, b: (0, where(test, 1, 0), where(test, 0, 1))),
    "exp": Primitive(np.exp, lambda f, a: (f,)),
    "expm1": Primitive(np.expm1, lambda f, a: (exp(a),)),
    "log": Primitive(np.log, lambda f, a: (1 / a,)),
    "log1p": Primitive(np.log1p, lambda f, a: (1 / (1 + a),)),
    "sqrt": Primitive(np.sqrt, lambda f, a: (0.5 / f,)),
    "abs": Primitive(np.abs, lambda f, a: (where(less(a, 0), -1, 1),)),
    # These four act on complex nodes, which are lowered before they are differentiated.
    "real": Primitive(np.real, lambda f, a: (1,)),
    "imag": Primitive(np.imag, lambda f, a: (0,)),
    "conj": Primitive(np.conj, lambda f, a: (1,)),
    "angle": Primitive(np.angle, lambda f, a: (0,)),
    "floor": Primitive(np.floor, lambda f, a: (0,)),
    "sin": Primitive(np.sin, lambda f, a: (apply("cos", a),)),
    "cos": Primitive(np.cos, lambda f, a: (-apply("sin", a),)),
    "tan": Primitive(np.tan, lambda f, a: (1 + f**2,)),
    "arcsin": Primitive(np.arcsin, lambda f, a: (1 / sqrt((1 - a) * (1 + a)),)),
    "arccos": Primitive(np.arccos, lambda f, a: (-1 / sqrt((1 - a) * (1 + a)),)),
    "arctan": Primitive(np.arctan, lambda f, a: (1 / (1 + a**2),)),
    "arctan2": Primitive(np.arctan2, lambda f, y, x: (x / (x**2 + y**2), -y / (x**2 + y**2))),
    "sinh": Primitive(np.sinh, lambda f, a: (apply("cosh", a),)),
    "cosh": Primitive(np.cosh, lambda f, a: (apply("sinh", a),)),
    "tanh": Primitive(np.tanh, lambda f, a: (_sech_squared(-2 * apply("abs", a)),)),
    "arcsinh": Primitive(np.arcsinh, lambda f, a: (1 / sqrt(1 + a**2),)),
    "arccosh": Primitive(np.arccosh, lambda f, a: (1 / sqrt((a - 1) * (a + 1)),)),
    "arctanh": Primitive(np.arctanh, lambda f, a: (1 / ((1 - a) * (1 + a)),)),
    "erf": Primitive(_special("erf"), lambda f, a: (2 / _ROOT_PI * exp(-(a**2)),)),
    "erfc": Primitive(_special("erfc"), lambda f, a: (-2 / _ROOT_PI * exp(-(a**2)),)),
    "gamma": Primitive(_special("gamma"), lambda f, a: (f * _polygamma(0, a),)),
    "lgamma": Primitive(_special("gammaln"), lambda f, a: (_polygamma(0, a),)),
    "polygamma": Primitive(_special("polygamma"), lambda f, n, a: (0, _polygamma(n + 1, a))),
    "faddeeva_real": Primitive(
        lambda x, y: _special("wofz")(x + 1j * y).real,
        lambda f, x, y: (_faddeeva_gradient(x, y)[0], -_faddeeva_gradient(x, y)[1]),
    ),
    "faddeeva_imag": Primitive(
        lambda x, y: _special("wofz")(x + 1j * y).imag,
        lambda f, x, y: _faddeeva_gradient(x, y)[::-1],
    ),
}


def voigt_shape(offset: Node, sigma: Node, gamma: Node) -> Node:
    """The Voigt profile of unit area, times sigma * sqrt(2 pi)."""
    width = math.sqrt(2) * apply("abs", sigma)
    return apply("faddeeva_real", offset / width, apply("abs", gamma) / width)


def _gaussian2d(
    x: Node, y: Node, x0: Node, y0: Node, sigma_x: Node, sigma_y: Node, rho: Node
) -> Node:
    """Of unit height. The correlation `rho` turns it, and unlike an angle is always determined."""
    u, v = (x - x0) / apply("abs", sigma_x), (y - y0) / apply("abs", sigma_y)
    return exp(-0.5 * (u**2 + (v - rho * u) ** 2 / sqrt(1 - rho**2) ** 2))


COMPOSITES: dict[str, Callable[..., Node]] = {
    "log10": lambda a: log(a) / math.log(10),
    "log2": lambda a: log(a) / math.log(2),
    "cbrt": lambda a: where(less(a, 0), -1, 1) * apply("abs", a) ** (1 / 3),
    "hypot": lambda a, b: sqrt(a**2 + b**2),
    "sign": lambda a: less(0, a) - less(a, 0),
    "mod": lambda a, b: a - b * apply("floor", a / b),
    "min": lambda a, b, *more: reduce(lambda u, v: where(less(v, u), v, u), (a, b, *more)),
    "max": lambda a, b, *more: reduce(lambda u, v: where(less(u, v), v, u), (a, b, *more)),
    "sinc": lambda a: where(a, apply("sin", math.pi * a) / (math.pi * a), 1),
    "erfcx": lambda a: where(
        less(a, 0), exp(a**2) * apply("erfc", a), apply("faddeeva_real", 0, a)
    ),
    "gaussian": lambda x, centre, sigma: exp(-0.5 * ((x - centre) / sigma) ** 2),
    "gaussian2d": _gaussian2d,
    "lorentzian": lambda x, centre, gamma: 1 / (1 + ((x - centre) / gamma) ** 2),
    "voigt": lambda x, centre, sigma, gamma: (
        voigt_shape(x - centre, sigma, gamma) / voigt_shape(ZERO, sigma, gamma)
    ),
}

_SPELLINGS = {"ln": "log", "power": "pow", "minimum": "min", "maximum": "max", "gammaln": "lgamma"}
_SPELLINGS |= {"conjugate": "conj"}
_SPELLINGS |= {"a" + name[3:]: name for name in PRIMITIVES if name.startswith("arc")}
_OPERATORS = ("add", "sub", "neg", "mul", "div", "less", "at_most")


class Function(NamedTuple):
    build: Callable[..., Node]
    least: int
    most: float


def _function(name: str) -> Function:
    if name in PRIMITIVES:
        count = PRIMITIVES[name].partials.__code__.co_argcount - 1
        return Function(partial(apply, name), count, count)
    code = COMPOSITES[name].__code__
    most = math.inf if code.co_flags & inspect.CO_VARARGS else code.co_argcount
    return Function(COMPOSITES[name], code.co_argcount, most)


# Everything that a formula may call.
FUNCTIONS = {
    name: _function(_SPELLINGS.get(name, name))
    for name in (*PRIMITIVES, *COMPOSITES, *_SPELLINGS)
    if name not in _OPERATORS
}


def equal(a: Node, b: Node) -> Node:
    return apply("at_most", a, b) * apply("at_most", b, a)


def either(a: Node, b: Node) -> Node:
    return where(a, 1, where(b, 1, 0))


def both(a: Node, b: Node) -> Node:
    return where(a, where(b, 1, 0), 0)


# By the names of NumPy's ufuncs.
COMPARISONS: dict[str, Callable[[Node, Node], Node]] = {
    "less": less,
    "less_equal": lambda a, b: apply("at_most", a, b),
    "greater": lambda a, b: less(b, a),
    "greater_equal": lambda a, b: apply("at_most", b, a),
    "equal": equal,
    "not_equal": lambda a, b: 1 - equal(a, b),
}


def derivative(root: Node, leaf: Node) -> Node:
    """The exact derivative with respect to a parameter or a column."""
    derivatives = {leaf: ONE}
    for node in in_order([root]):
        inner = [derivatives.get(operand, ZERO) for operand in node.operands]
        if all(part is ZERO for part in inner):
            continue
        if node.operation == "where":
            derivatives[node] = where(node.operands[0], inner[1], inner[2])
        else:
            outer = PRIMITIVES[node.operation].partials(node, *node.operands)
            derivatives[node] = sum((a * b for a, b in zip(inner, outer, strict=True)), ZERO)
    return derivatives.get(root, ZERO)
