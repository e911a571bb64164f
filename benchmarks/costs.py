"""Start-up, memory and growth, each in a fresh process."""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import pages

SMALL = """
import numpy as np, curvewise as cw
rng, x = np.random.default_rng(0), np.linspace(0, 10, 60)
mean = 30 * np.exp(-x / 3) + 2
y, counts = rng.normal(mean), rng.poisson(mean)
"""
FIRST_FITS = {
    "One polynomial fit, normal noise": "cw.fit(x, y, 'poly:3', noise='normal')",
    "One formula fit": "cw.fit(x, y, 'a*exp(-x/t) + c')",
    "One automatic fit": "cw.fit(x, y)",
    "One Poisson fit of a formula": "cw.fit(x, counts, 'a*exp(-x/t) + c', noise='poisson')",
}
SET_UP = """
import resource, time, numpy as np, curvewise as cw
rng = np.random.default_rng(0)
def peak(): return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
def wave(n):
    x, y = rng.random(n), rng.standard_normal(n)
    y += x
    return x, y
def table(n, k):
    return rng.standard_normal((n, k)), rng.standard_normal(n)
def decays(m):
    x, y = np.linspace(0, 9, 64), rng.standard_normal((m, 64))
    y += 30 * np.exp(-x / 2)
    return x, y
def joint(m):
    x, y = decays(m)
    return np.tile(x, m), y.ravel(), np.arange(m).repeat(64)
"""
# What makes the data, the call, and the usual size.
GROWTH = {
    "Degree 9: rows": ("wave(n)", "cw.fit(*data, 'poly:9')", 5_000_000),
    "Automatic curve: rows": ("wave(n)", "cw.fit(*data)", 1_000_000),
    "Splines on 1e6 rows: splines": ("wave(10**6)", "cw.fit(*data, cw.Splines(n))", 400),
    "Linear on 2e4 rows: columns": ("table(20_000, n)", "cw.fit(*data, 'linear')", 100),
    "Batch of decays: curves": ("decays(n)", "cw.fit_many(*data, 'decay')", 50_000),
    "Joint decay: groups": (
        "joint(n)",
        "cw.fit(*data[:2], 'decay', groups=data[2], shared='tau')",
        500,
    ),
}


def python(code: str, **environment: str) -> str:
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=os.environ | environment, text=True)


def process_seconds(code: str, repeats: int = 5, **environment: str) -> float:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        python(code, **environment)
        times.append(time.perf_counter() - began)
    return min(times)


def first_and_cached(call: str, **environment: str) -> tuple[float, float]:
    """The time of a process that makes one fit, with an empty kernel cache and then a full one."""
    with tempfile.TemporaryDirectory() as cache:
        environment["NUMBA_CACHE_DIR"] = cache
        first = process_seconds(SMALL + call, 1, **environment)
        return first, process_seconds(SMALL + call, **environment)


def start_up(older: Path | None) -> tuple[list[str], list[list[str]]]:
    header, rows = ["Whole process", "Cached", "First ever"], []
    if older:
        header += ["First ever, older version", "Ratio"]
        # The installed version has its bytecode too.
        compileall.compile_dir(older / "src", quiet=1)
    for code in ("import numpy", "import curvewise"):
        rows.append([f"`{code}`", pages.duration(process_seconds(code))] + [""] * len(header[2:]))
    for name, call in FIRST_FITS.items():
        first, cached = first_and_cached(call)
        rows.append([name, pages.duration(cached), pages.duration(first)])
        if older:
            before = first_and_cached(call, PYTHONPATH=str(older / "src"))[0]
            rows[-1] += [pages.duration(before), f"{before / first:.1f}x"]
    return header, rows


def cost(data: str, call: str, size: int) -> str:
    """The time of a warm call, and how far it raises the peak of memory above the data's."""
    code = (
        f"{SET_UP}\nn = {size // 10}; data = {data}; {call}\nn = {size}; del data; data = {data}\n"
        f"before, began = peak(), time.perf_counter(); {call}\n"
        "print(time.perf_counter() - began, peak() - before)"
    )
    seconds, megabytes = map(float, python(code).split())
    return f"{pages.duration(seconds)}, {megabytes:.0f} MB"


def growth() -> tuple[list[str], list[list[str]]]:
    return ["Job: what grows", "Size", "At that size", "At ten times it"], [
        [name, f"{size:,}", cost(data, call, size), cost(data, call, 10 * size)]
        for name, (data, call, size) in GROWTH.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", choices=["start-up", "growth"], help="default: both")
    parser.add_argument("--against", type=Path, help="an older checkout, to compare first fits")
    parser.add_argument("--write", action="store_true", help="put the tables in docs/speed.md")
    options = parser.parse_args()
    for name in [options.table] if options.table else ["start-up", "growth"]:
        header, rows = start_up(options.against) if name == "start-up" else growth()
        print(header, *rows, sep="\n")
        if options.write:
            pages.write_table(name, header, rows)


if __name__ == "__main__":
    main()
