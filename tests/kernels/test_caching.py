"""The kernel cache, on a miniature copy of the package with one kernel."""

import compileall
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from curvewise import kernels

KERNEL = """
from curvewise.kernels.compiling import kernel
from curvewise.kernels.inner import constants

@kernel()
def scaled(x: float) -> float:
    return constants.GAIN * x
"""
# Calls the kernel, and says whether it came from the cache.
CALL = "print(k.scaled(1.0), bool(k.scaled._compiled.stats.cache_hits))"


def install(root, gain=2):
    folder = root / "curvewise" / "kernels"
    (folder / "inner").mkdir(parents=True)
    for name in (
        "compiling.py",
        "caching.py",
        "pipeline.py",
        "ahead.py",
        "threads.py",
        "arrays.py",
    ):
        shutil.copy(Path(kernels.__file__).with_name(name), folder)
    for package in (folder.parent, folder, folder / "inner"):
        (package / "__init__.py").touch()
    (folder / "inner" / "constants.py").write_text(f"GAIN = {gain}")
    (folder / "example.py").write_text(KERNEL)
    return root


def run(root, cache, code=CALL):
    call = [sys.executable, "-B", "-c", f"import curvewise.kernels.example as k\n{code}"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    return subprocess.check_output(call, cwd=root, env=environment, text=True).split()


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


def test_damaged_files_are_rebuilt(tmp_path, cache):
    code = f"""
import importlib, pathlib
{CALL}
[path] = pathlib.Path({str(cache)!r}).rglob("*.nbc")
good = path.read_bytes()
for content in (b"", good[:999], good[:999] + bytes(999) + good[1998:], None):
    if content is not None:
        path.write_bytes(content)
    importlib.reload(k)
    {CALL}
"""
    assert run(install(tmp_path), cache, code) == ["2.0", "False"] * 4 + ["2.0", "True"]


def test_kernel_follows_the_code_that_was_imported(tmp_path, cache):
    upgrade = "open('curvewise/kernels/inner/constants.py', 'w').write('GAIN = 3')\n"
    assert run(install(tmp_path / "first"), cache, upgrade + CALL) == ["2.0", "False"]
    assert run(tmp_path / "first", cache) == ["3.0", "False"]

    # The old version is still there for a copy elsewhere, though that has no source files.
    frozen = install(tmp_path / "frozen")
    compileall.compile_dir(frozen, legacy=True, quiet=1)
    for path in frozen.rglob("*.py"):
        path.unlink()
    assert run(frozen, cache) == ["2.0", "True"]
