"""A content-addressed cache of compiled kernels, in the place of Numba's own.

Each kernel is one file. Its name holds a digest of all that the machine code depends on, so a
stale file is never looked for. It opens with a checksum, so a damaged one is compiled again.
Numba's cache has no checksum, and misses a change in the functions that a kernel calls.
"""

import functools
import hashlib
import os
import pickle
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import CodeType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys
from numba.misc.appdirs import user_cache_dir

from curvewise.kernels.ahead import compile_ahead

_CHECKSUM_BYTES = 32
# Other versions of a kernel may serve other environments, so only long-unused ones are deleted.
_UNUSED_SECONDS = 30 * 24 * 3600


def cache_for(function: Callable[..., Any], flags: frozenset[str]) -> Any:
    """The cache of a kernel. Call it at import, before an upgrade can replace the files."""
    if not function.__closure__:
        with suppress(AttributeError, ImportError, KeyError, OSError):  # Not from a module's file.
            return _Cache(function, (_digest_with_imports(function.__module__), sorted(flags)))
    return caching.NullCache()


class _Cache(caching.NullCache):
    _announced = threading.Event()

    def __init__(self, function: Callable[..., Any], source: object) -> None:
        self._stem = f"{function.__module__.removeprefix('curvewise.')}.{function.__name__}"
        self._source = source

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own method would first import all that compiling needs, which takes far longer.
        rtsys.initialize(context)
        name = self._file_name(signature, context.codegen())
        for folder in _folders():
            with suppress(OSError):
                content = (folder / name).read_bytes()
                payload = content[_CHECKSUM_BYTES:]
                if content[:_CHECKSUM_BYTES] == _checksum(name, payload):
                    return compiler.CompileResult._rebuild(context, *pickle.loads(payload))
        compile_ahead()
        if not self._announced.is_set():
            self._announced.set()
            if sys.stderr and sys.stderr.isatty():
                print("curvewise: compiling for this computer, once only...", file=sys.stderr)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # It holds addresses within this process.
            return
        name = self._file_name(signature, compiled.codegen)
        payload = serialize.dumps(compiled._reduce())
        for folder in _folders():
            with suppress(OSError):  # A full or read-only disk costs the cache, not the fit.
                _write_atomically(folder / name, _checksum(name, payload) + payload)
                self._prune(folder)
                return

    def _file_name(self, signature: Any, codegen: Any) -> str:
        versions = numba.__version__, llvmlite.__version__, np.__version__
        python = sys.implementation.cache_tag, getattr(sys, "abiflags", "")
        target = codegen.magic_tuple(), numba.config.BOUNDSCHECK, numba.config.OPT
        return f"{self._stem}-{_digest((self._source, signature, versions, python, target))}.nbc"

    def _prune(self, folder: Path) -> None:
        for path in folder.glob(f"{self._stem}-*"):
            with suppress(OSError):
                status = path.stat()
                if time.time() - max(status.st_atime, status.st_mtime) > _UNUSED_SECONDS:
                    path.unlink()


def _folders() -> list[Path]:
    """Where kernels are looked for. The first that is writable receives new ones."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "curvewise")]
    personal = Path(user_cache_dir("numba", appauthor=False), "curvewise")
    if getattr(sys, "frozen", False):  # Such an application may be unpacked afresh for each run.
        return [personal]
    return [Path(__file__).with_name("__pycache__"), personal]


def _write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{os.urandom(6).hex()}.part")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _checksum(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + payload).digest()


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]


@functools.cache
def _digest_with_imports(module: str) -> str:
    """A digest of a module, and of the kernel modules that it imports directly or indirectly."""
    digests, waiting = {}, [module]
    while waiting:
        if (name := waiting.pop()) not in digests:
            digests[name], imported = _inspect(name)
            waiting += imported
    return _digest(sorted(digests.items()))


@functools.cache
def _inspect(module: str) -> tuple[str, list[str]]:
    """The digest of a module's bytecode, and the kernel modules that it imports.

    Unlike source, bytecode is there in a frozen application, and does not change with a comment.
    """
    loader: Any = sys.modules[module].__loader__
    code = loader.get_code(module)
    parents = [name for name in code.co_names if name.startswith("curvewise.kernels")]
    children = [f"{parent}.{name}" for parent in parents for name in code.co_names]
    return _digest(_portable(code)), [name for name in parents + children if name in sys.modules]


def _portable(constant: object) -> object:
    """A constant of bytecode without its paths, line numbers and order of hashing."""
    if isinstance(constant, CodeType):
        names = constant.co_names, constant.co_varnames, constant.co_freevars
        return constant.co_code, names, [_portable(inner) for inner in constant.co_consts]
    return sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
