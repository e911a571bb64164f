"""Complex y and complex formulas, on simulated data unless a test says otherwise."""

import cmath

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy.optimize import least_squares

import curvewise as cw
from curvewise.cli.fit import command
from curvewise.scipy import curve_fit

RC = "R0 + R1/(1 + 2j*pi*x*tau)"
NOTCH = "a*exp(1j*(alpha - 2*pi*x*tau))*(1 - Q/Qc*exp(1j*phi)/(1 + 2j*Q*(x/f0 - 1)))"
F = np.geomspace(1, 1e4, 40)


def rc(x, R0, R1, tau):
    return R0 + R1 / (1 + 2j * np.pi * x * tau)


def by_numpy(text, **values):
    return eval(text, {**vars(np), **values})


def noisy(z, sd, seed=0):
    return z + sd * np.random.default_rng(seed).normal(size=(len(z), 2)) @ [1, 1j]


Z = noisy(rc(F, 1, 5, 1e-3), 0.02)


@pytest.mark.parametrize(
    "text",
    [
        *(f"{name}(z)" for name in ["exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh"]),
        *(f"{name}(z)" for name in ["tanh", "arctan", "arctanh", "log10", "conj"]),
        *(f"{name}(z) + 1j" for name in ["real", "imag", "abs", "angle"]),
        *["z**3", "z**-2", "z**b", "z**z", "a**z", "(1j*x)**b", "sqrt(1j*a*x)", "sqrt(a*x + 0j)"],
        *["tanh(900*z)", "where(x < 0, z, 1/z)", "a/(1j*x*b)"],
    ],
)
def test_values_and_derivatives_are_numpy_s(text):
    text, x = text.replace("z", "(a*x + 1j*(b - x**2))"), np.linspace(-2.1, 2, 12)
    formula, point = cw.Formula(text, ["x"], ["a", "b"]), np.array([0.7, 1.3])
    long = np.column_stack([np.tile(x, 2), np.repeat([0, 1], 12)])

    def truth(a, b):
        values = by_numpy(text, x=x, a=a, b=b)
        return np.r_[values.real, values.imag]

    assert_allclose(formula.evaluate(long, point), truth(*point), 1e-12, 1e-14)
    slopes = [(truth(*point + step) - truth(*point - step)) / 2e-6 for step in 1e-6 * np.eye(2)]
    assert_allclose(formula.jacobian(long, point), slopes, 1e-6, 1e-7)


@pytest.mark.parametrize(
    "model",
    [RC, rc, lambda x, R0, R1, tau: R0 + R1 / cmath.sqrt(1 + 2j * np.pi * x * tau) ** 2],
    ids=["formula", "traced", "called"],
)
def test_the_fit_is_that_of_scipy_on_both_parts(model):
    peer = least_squares(lambda p: (Z - rc(F, *p)).view(float), [1, 5, 1e-3], x_scale="jac")
    errors = np.sqrt(np.linalg.inv(peer.jac.T @ peer.jac).diagonal() * 2 * peer.cost / 77)
    fit = cw.fit(F, Z, model, noise="normal")
    assert_allclose(fit.params, peer.x, 1e-6)
    assert_allclose(fit.stderr, errors, 1e-4)
    assert_allclose(fit(F), rc(F, *fit.params))
    assert_allclose(fit.residuals, Z - fit(F))
    assert fit.rss == pytest.approx(np.sum(abs(fit.residuals) ** 2))
    assert fit.r_squared == pytest.approx(1 - fit.rss / np.sum(abs(Z - Z.mean()) ** 2))


def test_every_way_in_gives_one_answer(tmp_path):
    z = np.where(np.arange(40) == 3, np.nan, Z)
    fit = cw.fit(F, z, RC)
    assert np.isnan(fit.residuals[3])
    table = pd.DataFrame({"f": np.delete(F, 3), "z": np.delete(Z, 3)})[::-1]
    path = tmp_path / "z.csv"
    table.assign(re=np.real(table.z), im=np.imag(table.z)).drop(columns="z").to_csv(
        path, index=False
    )
    assert_allclose(cw.fit("f", "z", RC, data=table).params, fit.params, 1e-7)
    assert_allclose(cw.fit("f", ["re", "im"], RC, data=path).params, fit.params, 1e-7)
    assert_allclose(cw.fit_many(F, [z, z], RC).params[1], fit.params, 1e-6)
    assert_allclose(curve_fit(rc, table.f.to_numpy(), table.z.to_numpy())[0], fit.params, 1e-6)
    long_form = cw.fit_many("f", "z", RC, data=table.assign(cell=1), by="cell")
    assert_allclose(long_form.params[0], fit.params, 1e-6)
    saved = tmp_path / "fit.json"
    assert not CliRunner().invoke(command, [str(path), "-m", RC, "--save", str(saved)]).exit_code
    assert_allclose(cw.load(saved)(F), fit(F), 1e-7)
    assert cw.compare(F, z, ["R/(1 + 2j*pi*x*tau)", RC]).ranking[0] == 1


@pytest.mark.parametrize("seed", range(2))
def test_a_narrow_resonator_behind_a_cable_needs_no_start(seed):
    truth = {"a": 0.3, "alpha": 2, "tau": 6e-8, "Q": 1e5, "Qc": 2e5, "phi": -0.3, "f0": 6e9}
    f = 6e9 + np.linspace(-4e5, 5e5, 401)
    z = noisy(by_numpy(NOTCH, x=f, **truth), 0.005, seed)
    fit = cw.fit(f, z, NOTCH, noise="normal")
    assert fit.rss == pytest.approx(cw.fit(f, z, NOTCH, start=truth, noise="normal").rss, 1e-6)
    assert abs(fit["Q"].value - 1e5) < 4 * fit["Q"].stderr


def test_a_measured_battery_reaches_its_best_optimum(public_data):
    f, real, imag = np.loadtxt(public_data / "lab/impedance.csv", delimiter=",")[:57].T
    warburg = "Aw/(sqrt(2j*pi*x*tau)*tanh(sqrt(2j*pi*x*tau)))"
    circuit = f"R0 + 1/(1/R1 + 2j*pi*x*C1) + 1/(1/(R2 + {warburg}) + 2j*pi*x*C2)"
    assert cw.fit(f, real + 1j * imag, circuit, noise="normal").rss == pytest.approx(1.40313787e-5)


def test_noise_that_follows_the_modulus_is_learned():
    z = rc(F, 1, 100, 1e-2)
    fit = cw.fit(F, noisy(z, 0.01 * abs(z)[:, None]), RC, noise="auto")
    weighted = cw.fit(F, noisy(z, 0.01 * abs(z)[:, None]), RC, sigma=0.01 * abs(z))
    assert_allclose(fit.stderr, weighted.stderr, 0.4)


def test_real_data_take_a_part_of_a_complex_formula():
    gain = abs(rc(F, 0, 5, 1e-3))
    assert_allclose(cw.fit(F, gain, "a*abs(1/(1 + 2j*pi*x*tau))").params, [5, 1e-3])
    assert "1j" in str(cw.fit(F, gain, "a*abs(1/(1 + 2*j*pi*x*tau))").findings)


@pytest.mark.parametrize(
    ("y", "model", "advice"),
    [
        (Z, "R/(1 + j*x*tau)", "imaginary unit as 1j"),
        (Z.real, RC, "Take its real"),
        (Z.real, "imag(R/(1 + j*x*tau))", "imaginary unit as 1j"),
        (Z, "erf(1j*a*x)", "takes only real"),
        (Z, "auto", "needs a model"),
    ],
)
def test_a_mismatch_names_the_way_out(y, model, advice):
    with pytest.raises(cw.InputError, match=advice):
        cw.fit(F, y, model)


def test_the_nyquist_and_bode_plots_show_the_readings():
    fit = cw.fit(F, Z, RC)
    nyquist, (modulus, phase, _) = fit.plot(kind="nyquist").axes[0], fit.plot(kind="bode").axes
    assert_allclose(nyquist.lines[0].get_xydata() @ [1, -1j], Z)
    assert_allclose(
        modulus.lines[0].get_ydata() * np.exp(1j * np.radians(phase.lines[0].get_ydata())), Z
    )
    plt.close("all")


@pytest.mark.parametrize("groups", [None, [0, 1] * 10])
@pytest.mark.parametrize(
    "model", ["poly:1", "splines:3", "peaks", cw.Functions(np.sin), cw.ODE({"A": "-k*A"})]
)
def test_every_real_model_says_that_it_cannot_fit_a_complex_y(model, groups):
    x = np.linspace(1, 2, 20)
    with pytest.raises(cw.InputError, match="y is complex"):
        cw.fit(x, 1 / (1 + 1j * x), model, groups=groups)


def test_a_complex_model_takes_random_effects(rng):
    x, groups = np.tile(np.geomspace(0.1, 10, 12), 8), np.repeat(range(8), 12)
    heights = rng.normal(5, 1, 8)
    z = heights[groups] / (1 + 2j * x) + rng.normal(0, 1e-3, (96, 2)) @ [1, 1j]
    fit = cw.fit(x, z, "R/(1 + 1j*x*tau)", groups=groups, random=["R"])
    assert fit.params[:2] == pytest.approx([heights.mean(), 2], 1e-3)
    assert fit.random_sd["R"].value == pytest.approx(heights.std(ddof=1), 1e-2)
    assert fit["R"].stderr == pytest.approx(heights.std(ddof=1) / 8**0.5, 1e-2)
    assert fit(1.0, group=3) == pytest.approx(heights[3] / (1 + 2j), 1e-3)
    assert str(fit.random_sd["R"]).startswith("sd(R) = ") and str(fit["R"]).startswith("R = ")
    assert "sd between groups" in str(fit) and fit.plot()
