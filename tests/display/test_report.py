import html
import json
import os
import re
import runpy
import shutil
import subprocess

import matplotlib.pyplot as plt
import numpy as np
import pytest

import curvewise as cw
from curvewise.display.call import script_of

SCRIPT = "<script>alert(1)</script> $_{"
X = np.linspace(0.5, 10, 30)
Y = 4 * np.exp(-X / 3) + np.random.default_rng(0).normal(0, 0.05, 30)

# Shows the report in a frame as wide as a small phone, and writes down what the browser made of it.
PHONE = """<iframe width="340" height="600" srcdoc="{}" onload="
  const page = this.contentDocument;
  document.body.textContent = JSON.stringify({{
    title: page.querySelector('h1').textContent,
    scripts: page.scripts.length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    images: [...page.images].map(image => image.naturalWidth > 0 && image.alt.length > 0),
    requests: this.contentWindow.performance.getEntriesByType('resource').length,
  }})"></iframe>"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "fit.html"
    fit = cw.fit(SCRIPT, "=1+1", "poly:2", data={SCRIPT: X, "=1+1": Y})
    fit.report(path, estimates=[cw.Estimate(SCRIPT, 1.234, 0.1, (1.0, 1.4))])
    return path


@pytest.fixture
def chromium(tmp_path):
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync"
    flags += " --disable-background-networking --disable-component-update"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [program, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}"]
    return lambda *more: subprocess.check_output([*command, *more], text=True, timeout=120)


def test_the_page_has_every_part_and_refers_to_nothing_else(report):
    page = report.read_text("utf-8")
    assert re.findall("<h2>(.*?)</h2>", page) == [
        "Findings",
        "Results",
        "Correlations",
        "To reproduce",
    ]
    assert all(link.startswith("data:") for link in re.findall('(?:src|href)="(.*?)"', page))
    assert "<script" not in page and ">1.23<" in page


def test_a_phone_shows_all_of_it_as_text_and_pictures(report, chromium, tmp_path):
    frame = tmp_path / "phone.html"
    frame.write_text(PHONE.format(html.escape(report.read_text("utf-8"))), "utf-8")
    body = re.search("<body>(.*)</body>", chromium("--dump-dom", frame.as_uri()), re.DOTALL)[1]
    assert json.loads(html.unescape(body)) == {
        "title": f"=1+1 against {SCRIPT}",
        "scripts": 0,
        "overflow": 0,
        "images": [True] * 4,
        "requests": 0,
    }


def test_it_prints_on_two_pages(report, chromium, tmp_path):
    chromium(f"--print-to-pdf={tmp_path / 'fit.pdf'}", report.as_uri())
    assert len(re.findall(rb"/Type /Page\b", (tmp_path / "fit.pdf").read_bytes())) == 2


def test_it_stays_small_for_many_rows_and_opens_no_figure(tmp_path, rng):
    x, before = rng.uniform(0, 1, 300_000), plt.get_fignums()
    cw.fit(x, rng.normal(x), "poly:0").report(tmp_path / "fit.html")
    assert (tmp_path / "fit.html").stat().st_size < 500_000 and plt.get_fignums() == before


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("poly:2+fourier:1:3.14159265", {"sigma": 0.05, "rescale": True}),
        (cw.Gaussians(6, width=1.23456789), {"prior": "auto"}),
        ("splines:8", {"prior": cw.Ridge(0.1, penalize_constant=True)}),
        ("poly:1", {"prior": cw.Normal([1, 0], [[1, 0.1], [0.1, 2]]), "sigma": 0.1}),
        ("poly:4", {"prior": "ard"}),
        ("poly:4", {"prior": cw.Lasso("cv"), "seed": 3}),
        ("poly:1", {"solver": cw.SGD(batch=4), "seed": 3}),
        ("a*exp(-t/tau) + c", {"bounds": {"tau": (0, 2.5)}, "fixed": {"c": np.float64(0)}}),
        ("decay", {"noise": "robust"}),
        ("poly:1", {"noise": "ar1"}),
        ("poly:1", {"sigma": 0.1, "sigma_x": 0.2}),
        ("poly:1", {"groups": "groups", "shared": ["c1"]}),
        ("auto", {}),
    ],
)
def test_the_call_reproduces_the_fit(model, options, tmp_path):
    data = {"t": X, "it's": Y, "groups": np.arange(30) % 2}
    fit = cw.fit("t", "it's", model, data=data, **options)
    (tmp_path / "call.py").write_text(script_of(fit._call(), fit.rows))
    again = runpy.run_path(str(tmp_path / "call.py"), {"data": data, "groups": data["groups"]})[
        "fit"
    ]
    assert again.residuals == pytest.approx(fit.residuals, rel=1e-9)
    assert again.rss == pytest.approx(fit.rss, rel=1e-9)


def test_the_call_reproduces_an_average(tmp_path):
    average = cw.compare(X, Y, ["poly:3", "poly:4", "decay"], by="aicc").average
    (tmp_path / "call.py").write_text(script_of(average._call(), average.rows))
    again = runpy.run_path(str(tmp_path / "call.py"), {"x": X, "y": Y})["fit"]
    assert again(X) == pytest.approx(average(X), rel=1e-9)


def test_each_estimate_stands_under_its_own_level(tmp_path):
    fit = cw.fit(X, Y, "poly:1")
    estimates = [fit.derive("2*c1", 0.9), fit.derive("3*c1", 0.5), fit.derive("4*c1", 0.9)]
    fit.report(tmp_path / "fit.html", estimates=estimates)
    found = re.findall(r"lower [59]0%|\d\*c1", (tmp_path / "fit.html").read_text("utf-8"))
    assert found == ["lower 90%", "2*c1", "4*c1", "lower 50%", "3*c1"]


def test_a_users_model_need_not_keep_its_arguments(tmp_path):
    class Decay(cw.Model):
        names = ("a",)

        def __init__(self, tau):
            self.rate = 1 / tau

        def value_and_jacobian(self, x, theta):
            return theta[0] * np.exp(-self.rate * x), np.exp(-self.rate * x)[:, None]

    cw.fit(X, Y, Decay(3)).report(tmp_path / "fit.html")
    assert "cw.fit(x, y, Decay(" in (tmp_path / "fit.html").read_text()
