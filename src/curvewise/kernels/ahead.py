"""Compiles a first fit's later kernels in a second process, since Numba compiles in one thread.

The two processes share only the cache. The second works backwards from the last kernel that the
fit will need, and the first never waits for it, so its failure costs nothing.
"""

import atexit
import os
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from curvewise.kernels.threads import thread_count

# For a module that shows what kind of fit has begun, the kernels that it needs, last first.
LATER = {
    "curvewise.inference.averaging.mixture": (
        *("screening.screen", "chebyshev.evaluate", "banded.evaluate", "triangular.convert"),
        *("mixing.band_of_root", "triangular.invert", "householder.rotate_in"),
        *("banded.solve_normal", "banded.invert", "banded.merge", "householder.complete_block"),
        *("chebyshev.fill", "mixing.reduce", "adaptive.learn"),
    ),
    "curvewise.optimise.nonlinear": (
        *("screening.screen", "identifiability.appraise", "multistart.sift"),
        *("linearising.gather", "dense_steps.answer_lanes"),
    ),
}
_begun: set[str] = set()


def compile_ahead() -> None:
    """Call it when a kernel is missing from the cache."""
    # In a frozen or embedding application, the executable is not Python.
    is_python = Path(sys.executable or "").name.startswith("python") and not hasattr(sys, "frozen")
    fits = [module for module in LATER if module in sys.modules and module not in _begun]
    if not (fits and is_python and thread_count() > 1):
        return
    _begun.update(fits)
    command = [sys.executable, "-P", "-m", __name__, *(name for fit in fits for name in LATER[fit])]
    settings = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "CURVEWISE_THREADS": "1"}
    with suppress(OSError):
        silence = subprocess.DEVNULL
        child = subprocess.Popen(
            command, stdin=silence, stdout=silence, stderr=silence, env=os.environ | settings
        )
        atexit.register(child.wait)
        atexit.register(child.terminate)


if __name__ == "__main__":
    for _name in sys.argv[1:]:
        _module, _kernel = _name.split(".")
        getattr(import_module(f"curvewise.kernels.{_module}"), _kernel).compile()
