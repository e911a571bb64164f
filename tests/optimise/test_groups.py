import numpy as np
import pytest
from scipy.optimize import least_squares

import curvewise as cw

DOSES = np.geomspace(1e-3, 1e3, 9)


def hill(x, bottom, top, ec50, n):
    return bottom + (top - bottom) / (1 + (ec50 / x) ** n)


def plates(rng, count=3):
    x, groups = np.tile(DOSES, count), np.repeat(np.arange(count), len(DOSES))
    ec50 = 10 ** rng.uniform(-1.5, 1.5, count)
    y = hill(x, 5, 100, ec50[groups], 1.2) + 2 * rng.normal(size=len(x))
    return x, y, groups, ec50


def lines(rng):
    x, groups = rng.uniform(0, 5, 30), np.tile(["A", "B", "C"], 10)
    return x, 2 * x + np.tile([1, 4, 9], 10) + rng.normal(size=30), groups


def test_shared_dose_response_is_the_joint_optimum(rng):
    x, y, groups, ec50 = plates(rng)
    fit = cw.fit(x, y, "hill", groups=groups, shared=["bottom", "top", "n"])
    peer = least_squares(
        lambda p: hill(x, p[0], p[1], p[2:5][groups], p[5]) - y, [5, 100, *ec50, 1.2], jac="cs",
        xtol=1e-15, ftol=1e-15, gtol=1e-15,
    )  # fmt: skip
    assert fit.names == ("bottom", "top", "ec50[0]", "ec50[1]", "ec50[2]", "n")
    assert fit.params == pytest.approx(peer.x, rel=1e-6)
    assert fit.cov == pytest.approx(np.linalg.inv(peer.jac.T @ peer.jac) * fit.rss / 21, rel=1e-4)
    assert fit(x, group=groups) == pytest.approx(y - fit.residuals)
    ratio = fit.derive("ec50[1]/ec50[0]")
    assert ratio.lower < ec50[1] / ec50[0] < ratio.upper
    middle = (fit["top"].value + fit["bottom"].value) / 2
    assert fit.invert(middle, group=2).value == pytest.approx(fit["ec50[2]"].value)


@pytest.mark.parametrize("model", ["poly:1", "c0 + c1*x"])
@pytest.mark.parametrize("shared", [[], ["c0"], ["c1"], ["c0", "c1"]], ids=str)
def test_lines_are_the_fit_with_indicator_columns(rng, model, shared):
    x, y, groups = lines(rng)
    indicators = (groups[:, None] == ["A", "B", "C"]).astype(float)
    ones = np.ones((30, 1))
    design = np.hstack(
        [
            ones if "c0" in shared else indicators,
            x[:, None] * (ones if "c1" in shared else indicators),
        ]
    )
    fit, peer = (
        cw.fit(x, y, model, groups=groups, shared=shared),
        cw.fit(design, y, cw.Linear(False)),
    )
    for name in ("params", "stderr", "rss", "dof", "loo", "log_evidence"):
        assert getattr(fit, name) == pytest.approx(getattr(peer, name))
    assert fit.cov == pytest.approx(peer.cov, abs=1e-12)
    assert fit.band(x, group=groups).upper == pytest.approx(peer.band(design).upper)


def test_a_shared_slope_survives_an_offset(rng):
    x, y, groups = lines(rng)
    x = np.round(x * 1024) / 1024
    near, far = (
        cw.fit(x + shift, y, "poly:2", groups=groups, shared=["c1", "c2"]) for shift in (0, 1.7e9)
    )
    assert far.residuals == pytest.approx(near.residuals, abs=1e-10)
    assert far["c2"].interval == pytest.approx(near["c2"].interval)


def test_a_group_too_small_for_its_parameters_spares_the_others(rng):
    x, y, groups = lines(rng)
    plain = cw.fit(x, y, "poly:2", groups=groups, shared="c2")
    fit = plain.update([1.0], [3.0], groups=["D"])
    assert np.array(fit.names)[np.isinf(fit.stderr)].tolist() == ["c0[D]", "c1[D]"]
    assert fit["c2"].interval == pytest.approx(plain["c2"].interval)
    assert np.isinf(fit.band([1, 2], group="D").sd).tolist() == [False, True]
    assert np.isinf([fit.derive(f"c0[{g}] + 2*c1[{g}]").stderr for g in "AD"]).tolist() == [0, 1]


def test_a_shared_slope_that_no_group_sees_is_undetermined():
    fit = cw.fit([0.1, 0.1, 0.7, 0.7], [1, 2, 5, 7], "poly:1", groups=list("AABB"), shared="c1")
    assert np.isinf(fit.stderr).all()
    assert fit.band(0.1, group="A").sd == pytest.approx(np.sqrt(1.25 / 2))


def test_limits_name_one_copy_or_all(rng):
    x, y, groups, _ = plates(rng)
    options = {"groups": groups, "shared": "n", "bounds": {"top": (None, 95), "top[1]": (0, 200)}}
    fit = cw.fit(x, y, "hill", fixed={"bottom": 5, "bottom[2]": 4}, **options)
    assert fit.params[:3].tolist() == [5, 5, 4]
    assert not fit.stderr[:3].any()
    assert fit["top[0]"].value == fit["top[2]"].upper == 95 < fit["top[1]"].value
    assert "at_bound" in [finding.code for finding in fit.findings]


def test_a_prior_and_a_posterior_span_the_groups(rng):
    x, y, groups = lines(rng)
    options = {"sigma": 1, "shared": "c1"}
    first = cw.fit(x[:15], y[:15], "poly:1", groups=groups[:15], **options)
    second = cw.fit(x[15:], y[15:], "poly:1", groups=groups[15:], prior=first.posterior, **options)
    assert second.params == pytest.approx(cw.fit(x, y, "poly:1", groups=groups, **options).params)


def test_many_groups_in_any_order(rng):
    x, y, groups, ec50 = plates(rng, 400)
    order = rng.permutation(len(x))
    fit = cw.fit(x[order], y[order], "hill", groups=groups[order], shared=["bottom", "top", "n"])
    assert np.std((fit.params[2:-1] - ec50) / fit.stderr[2:-1]) == pytest.approx(1, abs=0.15)
    assert fit.noise_sd == pytest.approx(2, rel=0.05)


def test_a_group_with_no_response_is_flagged_alone(rng):
    x, y, groups, _ = plates(rng)
    y[groups == 1] = 4
    fit = cw.fit(x, y, "hill", groups=groups, shared=["bottom", "top", "n"])
    assert np.array(fit.names)[np.isinf(fit.stderr)].tolist() == ["ec50[1]"]
    assert 1e3 < fit["ec50[1]"].lower < fit["ec50[1]"].upper == np.inf


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x, y, g: cw.fit(x, y, "poly:1", shared="c1"), "shared needs groups"),
        (lambda x, y, g: cw.fit(x, y, "poly:1", groups=g, shared="c7"), "not a parameter"),
        (lambda x, y, g: cw.fit(x, y, "poly:1", groups=g)(1), "group='A'"),
        (lambda x, y, g: cw.fit(x, y, "poly:1", groups=g)(1, group="E"), "no group 'E'"),
        (lambda x, y, g: cw.fit(x, y, "poly:1")(1, group="A"), "has no groups"),
    ],
)
def test_mistakes_are_named(rng, call, words):
    with pytest.raises(cw.InputError, match=words):
        call(*lines(rng))


@pytest.mark.parametrize("model", ["poly:1", "a + b*x"])
def test_a_ridge_acts_on_the_reported_slopes_and_spares_each_constant(rng, model):
    x, y, groups = lines(rng)
    joint = cw.fit(x, y + 100, model, groups=groups, prior=cw.Ridge(30))
    for index, group in enumerate("ABC"):
        alone = cw.fit(x[groups == group], y[groups == group] + 100, "poly:1", prior=cw.Ridge(30))
        assert joint.params[index::3] == pytest.approx(alone.params)


def test_questions_about_very_many_groups_need_no_covariance(rng):
    x, groups = np.tile([0.0, 1, 2, 3], 12_000), np.arange(48_000) // 4
    fit = cw.fit(x, x + rng.normal(size=len(x)), "poly:1", groups=groups, shared="c1", sigma=1)
    assert fit.derive("c0[1] - c0[2]").stderr == pytest.approx(0.5**0.5)
    assert fit.derivative(1, group=3).stderr == pytest.approx((5 * 12_000) ** -0.5)
    assert fit.integral(1, 2, group=3).stderr == pytest.approx(0.5)
    assert np.isfinite(fit.derive("c0[1] / c1").interval).all()
    with pytest.raises(cw.InputError, match="too large"):
        fit.sample(1)


@pytest.mark.parametrize("shared", [[], ["c0"], ["c2"], ["c0", "c1", "c2"]])
def test_derived_errors_agree_with_the_covariance(rng, shared):
    x, y, groups = lines(rng)
    fit = cw.fit(x, y, "poly:2", groups=groups, shared=shared)
    assert fit.derive(" + ".join(fit.names)).stderr == pytest.approx(fit.cov.sum() ** 0.5)


def test_labels_may_be_bytes_or_dates_and_a_nan_among_texts_is_missing():
    def names(labels):
        return cw.fit([1, 2, 3], [1, 2, 4], "poly:0", groups=labels).names

    assert names(["a", "b", np.nan]) == names(np.array([b"a", b"b", b""])) == ("c0[a]", "c0[b]")
    assert names(np.array(["2020-01-01", "NaT", "NaT"], "datetime64[ns]")) == ("c0[2020-01-01]",)


def test_a_joint_model_needs_its_groups(rng):
    x, y, groups = lines(rng)
    with pytest.raises(cw.InputError, match="needs groups"):
        cw.fit(x, y, cw.fit(x, y, "poly:1", groups=groups).model)


@pytest.mark.parametrize(
    ("model", "shared", "truth"),
    [
        ("a*sin(k*x + p)", None, 200),
        *[("a*gaussian(x, k, s)", s, 61.3) for s in (None, ["k", "s"])],
    ],
)
def test_large_groups_show_what_their_samples_hide(rng, model, shared, truth):
    x, groups = np.tile(np.linspace(0, 100, 20_000), 2), np.arange(2).repeat(20_000)
    curve = np.sin(200 * x) if truth == 200 else np.exp(-0.5 * ((x - 61.3) / 0.005) ** 2)
    y = rng.normal((3 + groups) * curve, 0.1)
    for order in slice(None), rng.permutation(len(x)):
        fit = cw.fit(x[order], y[order], model, groups=groups[order], shared=shared)
        found = [fit[name].value for name in fit.names if name[0] == "k"]
        np.testing.assert_allclose(found, truth, atol=0.002)
