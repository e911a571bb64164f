"""Generated code against the interpreter, and the vector functions against NumPy and mpmath."""

import json
import os
import subprocess
import sys

import mpmath
import numpy as np
import pytest
from numba.core.codegen import get_host_cpu_features
from scipy import special
from scipy.optimize import curve_fit

import curvewise as cw
from curvewise.kernels import generated
from curvewise.models.formula import tape
from curvewise.models.formula.model import Formula

X = np.linspace(0.1, 6, 150)


@pytest.mark.parametrize(
    ("formula", "truth", "noise"),
    [
        ("a*gaussian(x, m, s) + c", [30, 3, 0.8, 10], "normal"),
        ("a*gaussian(x, m, s) + c", [30, 3, 0.8, 10], "poisson"),
        ("a*tanh((x - m)/s) + c", [30, 3, 0.8, 40], "normal"),
        ("a*x**b + c*arctan(x/s)", [3, 1.5, 20, 0.4], "normal"),
        ("a*voigt(x, m, s, g) + c*sin(x)**2", [90, 3, 0.3, 0.4, 20], "normal"),
    ],
)
def test_generated_code_gives_the_interpreters_digits(rng, monkeypatch, formula, truth, noise):
    model = Formula(formula, ["x"])
    y = rng.poisson(model.evaluate(X, np.array(truth, float)), (200, len(X))).astype(float)
    y[rng.random(y.shape) < 0.03] = np.nan
    addresses, generate, results = [], generated.generate, []
    monkeypatch.setattr(
        generated, "generate", lambda *given: addresses.append(generate(*given)) or addresses[-1]
    )
    for rows in (np.inf, 0):
        monkeypatch.setattr(tape, "_work", {})
        monkeypatch.setattr(tape, "_LEAST_COUNTED", rows)
        monkeypatch.setattr(tape, "ROWS_TO_COMPILE", rows)
        start = dict(zip(model.names, truth, strict=True))
        fits = cw.fit_many(X, y, formula, start=start, noise=noise)
        results.append([fits.params, fits.stderr, fits.rss])
    assert addresses and all(addresses) and fits.ok.mean() > 0.9
    np.testing.assert_equal(*results)


# Numba chooses its processor once, so another processor needs another process.
BATCH_BOTH_WAYS = """
import json, sys
import numpy as np
import curvewise as cw
from curvewise.kernels import generated
from curvewise.models.formula import tape

x, y, start = json.load(sys.stdin)
results = []
for rows in (np.inf, 0):
    tape._LEAST_COUNTED = tape.ROWS_TO_COMPILE = rows
    fits = cw.fit_many(x, np.array(y), "a*exp(-x/t) + c", start=start, noise="normal")
    results.append([fits.params.tolist(), fits.stderr.tolist()])
json.dump([len(generated._engines), *results], sys.stdout)
"""


@pytest.mark.skipif("+avx2" not in get_host_cpu_features(), reason="the processor lacks AVX2")
def test_a_batch_is_right_when_compiled_for_avx2(rng):
    def decay(x, a, t, c):
        return a * np.exp(-x / t) + c

    y = decay(X, 30, 1.5, 10) + rng.normal(size=(19, len(X)))
    y[rng.random(y.shape) < 0.03] = np.nan
    printed = subprocess.check_output(
        [sys.executable, "-c", BATCH_BOTH_WAYS],
        input=json.dumps([X.tolist(), y.tolist(), {"a": 20, "t": 1, "c": 5}]),
        env=os.environ | {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""},
        text=True,
    )
    engines, interpreted, compiled = json.loads(printed)
    assert engines and interpreted == compiled
    for curve, params, stderr in zip(y, *compiled, strict=True):
        expected, covariance = curve_fit(decay, X, curve, [30, 1.5, 10], nan_policy="omit")
        np.testing.assert_allclose(params, expected, rtol=1e-5)
        np.testing.assert_allclose(stderr, np.sqrt(np.diag(covariance)), rtol=1e-4)


@pytest.mark.parametrize("name", ["expm1", "log1p", *tape._LOWERED])
def test_vector_functions_keep_their_digits_over_the_whole_range(name):
    sizes = np.r_[np.geomspace(1e-300, 1e3, 3000), np.linspace(0, 3, 3001), 1 - 2.0**-40, 1e150]
    x = np.r_[sizes, -sizes, np.nan] if name != "tan" else np.r_[sizes[:-1], -sizes[:-1]]
    with np.errstate(all="ignore"):
        expected = getattr(special if name == "erf" else np, name)(x)
    found = Formula(f"a*{name}(x)", ["x"]).evaluate(x, np.ones(1))
    np.testing.assert_allclose(found, expected, rtol=3e-15)


def test_powers_and_angles_agree_with_numpy_at_their_edges():
    edges = np.array([-np.inf, -3, -2, -1, -0.5, 0, 0.5, 1, 2, 3, np.inf])
    x = np.array(np.meshgrid(edges, edges[1:-1])).reshape(2, -1).T
    x = x[~((x[:, 0] == -np.inf) & (x[:, 1] % 1 != 0))]
    for name in ("power", "arctan2"):
        with np.errstate(all="ignore"):
            expected = getattr(np, name)(*x.T)
        found = Formula(f"a*{name}(x1, x2)", ["x1", "x2"]).evaluate(x, np.ones(1))
        np.testing.assert_allclose(found, expected, rtol=2e-15)


def exactly(function, *columns):
    with mpmath.workdps(40):
        rows = np.transpose(np.broadcast_arrays(*columns)).tolist()
        return [float(function(*map(mpmath.mpf, row))) for row in rows]


def bell(x):
    return 2 / mpmath.sqrt(mpmath.pi) * mpmath.exp(-x * x)


@pytest.mark.parametrize(
    ("name", "derivative"),
    [
        ("erf", bell),
        ("erfc", lambda x: -bell(x)),
        ("expm1", mpmath.exp),
        ("tanh", lambda x: mpmath.sech(x) ** 2),
    ],
)
def test_saturating_functions_and_their_derivatives_agree_with_mpmath(rng, name, derivative):
    sizes = np.r_[np.geomspace(1e-300, 1, 60), rng.uniform(0, 3, 150), rng.uniform(3, 28, 100)]
    sizes = np.r_[0, 1 - 2.0**-53, sizes, 30, 350, 699.9, 700, 709.7, 710, 1e4, 1e150, np.inf]
    x, model = np.r_[sizes, -sizes, np.nan], Formula(f"{name}(x + a)", ["x"])
    # Results below 1e-307 may become zero.
    found, expected = model.evaluate(x, np.zeros(1)), exactly(getattr(mpmath, name), x)
    np.testing.assert_allclose(found, expected, rtol=3e-15, atol=1e-306)
    # The rounding of x² costs exp(-x²) up to 6e-14.
    (found,), expected = model.jacobian(x, np.zeros(1)), exactly(derivative, x)
    np.testing.assert_allclose(found, expected, rtol=1e-13 if "erf" in name else 3e-15, atol=1e-306)


@pytest.mark.parametrize("power", [-3, -2, -0.5, 0, 0.5, 1, 1.7, 2, 3, 40])
def test_derivatives_of_a_power_agree_with_mpmath(power):
    x = np.r_[np.geomspace(1e-290, 1e290, 40) ** (1 / (abs(power) + 1)), 0.3, 1, 1 + 2.0**-30, 7]
    model, point = Formula("(x + a)**b", ["x"]), np.array([0.0, power])
    by_base, by_power = model.jacobian(x, point)
    # An exponential of up to 700 magnifies the rounding of the logarithm as many times.
    close = {"rtol": 3e-13, "equal_nan": False}
    np.testing.assert_allclose(by_base, exactly(lambda x, b: b * x ** (b - 1), x, power), **close)
    expected = exactly(lambda x, b: x**b * mpmath.log(x), x, power)
    np.testing.assert_allclose(by_power, expected, **close)
    if power % 1:
        assert np.isnan(model.evaluate(-x, point)).all()
    else:
        expected = exactly(lambda x, b: b * x ** (b - 1), -x, power)
        np.testing.assert_allclose(model.jacobian(-x, point)[0], expected, **close)


@pytest.mark.parametrize(
    ("base", "power", "by_base"),
    [(0, 1, 1), (0, 1.5, 0), (0, 2, 0), (np.inf, -0.5, 0), (np.inf, -2, 0)],
)
def test_derivatives_of_a_power_take_their_limits_at_zero_and_infinity(base, power, by_base):
    # `jacobian` would hide a NaN as zero, so ask the tape.
    program = Formula("(x + a)**b", ["x"]).program
    found = program.tape.evaluate(np.array([base], float), np.array([[0.0, power]]), 3)
    assert found.ravel().tolist() == [0, by_base, 0]
