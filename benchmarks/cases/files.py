"""Fits of simulated CSV files, as whole processes, beside a script of polars and NumPy."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.harness import Case, Race

MAX_MEGABYTES = 400

# Linux keeps a process's own peak memory in its status.
COMMAND = """
import atexit, pathlib, runpy, sys
status = pathlib.Path("/proc/self/status")
atexit.register(lambda: print(status.read_text() if status.exists() else "", file=sys.stderr))
runpy.run_module("curvewise", run_name="__main__")
"""
SCRIPT = """
import sys, polars as pl
from numpy.polynomial import Polynomial
table = pl.read_csv(sys.argv[1], separator=sys.argv[2], decimal_comma=sys.argv[2] == ";")
fit = Polynomial.fit(table["x"].to_numpy(), table["y"].to_numpy(), int(sys.argv[3]))
print(*fit.convert().coef)
"""


def _write(path, count, **spelling):
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, count, 10**6):
            x = rng.uniform(0, 10, min(10**6, count - start))
            block = pl.DataFrame({"x": x, "y": np.sin(x) + rng.normal(0, 0.1, len(x))})
            block.write_csv(file, include_header=not start, **spelling)


def _check(ours, theirs):
    fit = json.loads(ours.stdout)
    gaps = np.array(theirs.stdout.split(), float) - fit["params"]
    assert (np.abs(gaps) < 1e-4 * np.array(fit["stderr"])).all()
    for line in ours.stderr.splitlines():
        if line.startswith("VmHWM"):
            assert int(line.split()[1]) < MAX_MEGABYTES * 1000, line


def _race(count, degree, separator=",", **spelling):
    folder = TemporaryDirectory(prefix="curvewise-")  # Deleted with the race, which refers to it.
    _write(Path(folder.name, "run.csv"), count, separator=separator, **spelling)

    def run(*arguments):
        command = [sys.executable, "-c", *arguments]
        return subprocess.run(command, cwd=folder.name, capture_output=True, text=True, check=True)

    ours = partial(run, COMMAND, "fit", "run.csv", "--model", f"poly:{degree}", "--json")
    peer = partial(run, SCRIPT, "run.csv", separator, str(degree))
    return Race(ours, {"polars + Polynomial.fit": peer}, _check)


CASES = [
    Case("whole command, degree 9, CSV of 2e7 rows of 17 digits", partial(_race, 20_000_000, 9)),
    Case(
        "whole command, degree 9, 5e6 rows with decimal commas",
        partial(_race, 5_000_000, 9, ";", decimal_comma=True, float_precision=4),
    ),
]
