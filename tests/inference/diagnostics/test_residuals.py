import numpy as np
import pytest
from scipy.signal import lfilter

import curvewise as cw

X = np.linspace(0, 1, 100)


def codes(*arguments, **options):
    return [finding.code for finding in cw.fit(*arguments, **options).findings]


@pytest.mark.parametrize(
    ("n", "model", "options"),
    [
        (8, "poly:1", {}),
        (30, "poly:2", {"sigma": 1}),
        (60, "splines:25", {}),
        (300, "poly:1", {}),
    ],
)
def test_clean_fits_are_quiet(rng, n, model, options):
    x = np.linspace(0, 1, n)
    assert sum(bool(codes(x, rng.normal(size=n), model, **options)) for _ in range(400)) <= 20


@pytest.mark.parametrize("n", [100, 200_000])
@pytest.mark.parametrize(
    ("code", "remedy", "noise"),
    [
        ("correlated", '"ar1"', lambda x, z: lfilter([1], [1, -0.6], z)),
        ("uneven_noise", '"varying"', lambda x, z: (1 + 9 * x) * z),
        ("outliers", '"robust"', lambda x, z: z + 15 * np.isin(x, x[[3, 40, 41, 77]])),
    ],
)
def test_each_fault_is_found_in_any_order_and_its_remedy_mends_it(rng, n, code, remedy, noise):
    x, order = np.linspace(0, 1, n), rng.permutation(n)
    x, y = x[order], (x + noise(x, rng.normal(size=n)))[order]
    (finding,) = cw.fit(x, y, "poly:1").findings
    assert finding.code == code and remedy in finding.message
    assert codes(x, y, "poly:1", noise=remedy.strip('"')) == ["outliers"] * (code == "outliers")


def test_a_wrong_model_is_a_poor_fit(rng):
    y = rng.normal(5 * X**2, 0.2)
    assert codes(X, y, "poly:1")[0] == "poor_fit"
    assert codes(X, y, "poly:2") == []


@pytest.mark.parametrize("sigma", [0.5, 2])
def test_a_wrong_sigma_is_a_poor_fit_until_it_is_rescaled(rng, sigma):
    y = rng.normal(X)
    (finding,) = cw.fit(X, y, "poly:1", sigma=sigma).findings
    assert finding.code == "poor_fit" and "rescale=True" in finding.message
    assert codes(X, y, "poly:1", sigma=sigma, rescale=True) == []


def test_counts_that_scatter_too_much_are_a_poor_fit(rng):
    y = 3 * rng.poisson(10, 100)
    assert codes(X, y, "poly:1", noise="poisson")[0] == "poor_fit"
    assert codes(X, y, "poly:1", noise="poisson", rescale=True) == []


def test_what_is_certain_but_slight_is_left_unsaid(rng):
    x = np.linspace(0, 1, 20_000)
    y = (1 + 0.1 * x) * lfilter([1], [1, -0.05], rng.normal(size=20_000))
    assert codes(x, y, "poly:1", sigma=1) == []


def test_correlation_is_sought_within_groups(rng):
    y = lfilter([1], [1, -0.7], rng.normal(size=(3, 100))).ravel()
    assert "correlated" in codes(np.tile(X, 3), y, "line", groups=np.repeat([0, 1, 2], 100))


def test_anscombes_quartet(public_data):
    path = public_data / "real" / "anscombe.csv"
    found = [codes(f"x{i}", f"y{i}", "line", data=path) for i in (1, 2, 3)]
    assert found == [[], ["poor_fit"], ["outliers"]]


def test_rounding_is_no_pattern():
    assert codes(X, 1e9 + X**3 / 3, "poly:3") == []


def test_nothing_is_checked_until_it_is_asked_for(rng):
    assert "findings" not in vars(cw.fit(X, rng.normal(X), "poly:1"))


def test_outliers_in_a_file_are_named_by_their_lines(rng, tmp_path):
    y = rng.normal(X, 0.1) + 5 * (np.arange(100) == 9)
    np.savetxt(path := tmp_path / "run.csv", np.c_[X, y], delimiter=",", header="x,y", comments="")
    (finding,) = cw.fit("x", "y", "line", data=path).findings
    assert finding.message.startswith("Line 11 (of the file")


def test_the_loud_end_of_uneven_noise_is_not_taken_for_outliers(rng):
    x = np.linspace(0, 1, 60)
    curves = rng.normal(x, 100**x, (50, 60))
    assert sum("outliers" in dict(cw.fit(x, y, "line").findings) for y in curves) <= 5
    curves[0, 40] += 1000
    assert "Row 40 " in dict(cw.fit(x, curves[0], "line").findings)["outliers"]


def test_a_shape_that_the_given_errors_explain_is_no_poor_fit():
    x = np.linspace(-1, 1, 17)
    bend = np.cos(5 * x) - np.cos(5 * x).mean()
    y = x + bend * np.sqrt(9 / (bend @ bend))
    assert "poor_fit" not in codes(x, y, "line", sigma=1)
    assert "poor_fit" in codes(x, y, "line", sigma=0.6)


@pytest.mark.parametrize("start", [None, {"a": 25, "b": 5, "c": -5, "d": -1}])
def test_large_residuals_leave_parameters_identified(start):
    """Brown and Dennis's function, whose least sum of squares is 85822.2."""
    x, model = np.arange(1, 21) / 5, "(a + b*x - exp(x))^2 + (c + d*sin(x) - cos(x))^2"
    fit = cw.fit(x, 0 * x, model, start=start, noise="normal")
    assert fit.rss == pytest.approx(85822.2, rel=1e-6)
    assert "unidentified" not in dict(fit.findings)


def test_the_findings_of_many_rows_do_not_depend_on_their_order(rng):
    x = rng.random(50_000)
    y = x + 0.3 * x**2 + rng.normal(0, 0.05 + 0.05 * x)
    fits = [cw.fit(x[order], y[order], "line") for order in (x.argsort(), y.argsort(), slice(None))]
    found = [[f.message for f in fit.findings if f.code != "outliers"] for fit in fits]
    assert found[0] and found[0] == found[1] == found[2]
