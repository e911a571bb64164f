"""The second process that compiles for a first fit."""

import os
import subprocess
import sys

import pytest

from curvewise.kernels import ahead

DATA = """
import gc, sys, numpy as np, curvewise as cw
from curvewise.kernels import ahead, compiling
x = np.linspace(0, 10, 60)
y = np.random.default_rng(0).normal(30 * np.exp(-x / 3) + 2)
"""
USED = """
print(*(module for module in ahead.LATER if module in sys.modules))
kernels = (each for each in gc.get_objects() if isinstance(each, compiling._Kernel))
print(*(each._symbol.split(".", 2)[2] for each in kernels if each._compiled))
"""


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=os.environ | environment, text=True).splitlines()


@pytest.mark.parametrize("call", ["cw.fit(x, y)", "cw.fit(x, y, 'a*exp(-x/t) + c')"])
def test_it_compiles_only_what_the_fit_needs(call):
    module, used = python(DATA + call + USED)
    assert set(ahead.LATER[module]) <= set(used.split())


@pytest.mark.parametrize(("threads", "files"), [("2", 1), ("1", 0)])
def test_it_fills_the_cache_if_there_is_a_second_core(tmp_path, threads, files):
    code = """
import atexit
from curvewise.kernels import ahead
ahead.LATER = {"sys": ["banded.evaluate"]}
calls = []
atexit.register = calls.append
ahead.compile_ahead()
ahead.compile_ahead()
print(len(calls) // 2, calls and calls[0]())
"""
    (output,) = python(code, NUMBA_CACHE_DIR=str(tmp_path), CURVEWISE_THREADS=threads)
    assert output == ("1 0" if files else "0 []")
    assert len(list(tmp_path.rglob("kernels.banded.evaluate-*"))) == files
