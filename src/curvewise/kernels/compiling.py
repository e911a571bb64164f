"""The decorators that compile every kernel, under one shared setting.

`kernel` marks a function that Python calls. Its annotations (see `arrays`) are its only
signature, compiled when first needed and cached on disk. `routine` marks a function that only
kernels call. Both release the GIL and divide as NumPy does.
"""

import functools
import hashlib
import re
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast, get_type_hints

import numba
from numba.core import caching
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# Lets sums vectorise and products fuse. NaN and infinity keep their meaning.
REORDER = frozenset({"reassoc", "contract", "nsz"})
FUSE = frozenset({"contract"})
# For compensated arithmetic, which any reordering would undo.
STRICT: frozenset[str] = frozenset()
# For functions that allocate nothing: it spares the atomic counting of references to arrays.
BORROW = frozenset({"borrow"})

_SCALARS = {float: numba.float64, int: numba.int64, bool: numba.boolean}
_KERNEL_IMPORT = re.compile(rb"^from curvewise\.kernels\.(\w+) import", re.MULTILINE)


def kernel(flags: frozenset[str] = STRICT) -> Callable[[Function], Function]:
    """Compile a function for calls from Python and from other kernels."""
    return lambda function: cast(Any, _Kernel(function, flags))


def routine(
    flags: frozenset[str] = STRICT, *, inline: bool = False
) -> Callable[[Function], Function]:
    """Compile a function into the kernels that call it."""
    return lambda function: _jit(function, flags, no_cpython_wrapper=True, forceinline=inline)


def _jit(function: Callable[..., Any], flags: frozenset[str], **options: bool) -> Any:
    return numba.njit(
        function,
        nogil=True,
        error_model="numpy",
        fastmath=set(flags - BORROW) or False,
        _nrt=not flags >= BORROW,
        no_cfunc_wrapper=True,
        **options,
    )


class _Kernel:
    def __init__(self, function: Callable[..., Any], flags: frozenset[str]) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._flags = flags
        self._compiled: Any = None

    def __call__(self, *arguments: Any) -> Any:
        return (self._compiled or self._compile_aside())(*arguments)

    @property
    def _numba_type_(self) -> Any:
        return numba.types.Dispatcher(self._compiled or self._compile())

    def _compile_aside(self) -> Any:
        """In another thread, because LLVM's callbacks would swallow a Ctrl-C in this one."""
        compiled: Future[Any] = Future()

        def work() -> None:
            try:
                compiled.set_result(self._compile())
            except Exception as error:
                compiled.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        return compiled.result()

    def _compile(self) -> Any:
        hints = get_type_hints(self._function, include_extras=True)
        signature = tuple(_numba_type(hint) for name, hint in hints.items() if name != "return")
        dispatcher = _jit(self._function, self._flags)
        with suppress(RuntimeError):  # No folder is writable: compile in every process.
            dispatcher._cache = _Cache(self._function)
        dispatcher.compile(signature)
        dispatcher.disable_compile()
        self._compiled = dispatcher
        return dispatcher


def _numba_type(hint: Any) -> Any:
    if hint in _SCALARS:
        return _SCALARS[hint]
    dtype, ndim, order, writable = hint.__metadata__[0]
    return numba.types.Array(getattr(numba, dtype), ndim, order, readonly=not writable)


@functools.cache
def _digest(path: Path) -> bytes:
    """A hash of a kernel file and of all the kernel files that it imports."""
    source = path.read_bytes()
    imported = (path.with_name(f"{name.decode()}.py") for name in _KERNEL_IMPORT.findall(source))
    return hashlib.sha256(source + b"".join(map(_digest, imported))).digest()


class _StampedBySource:
    """Numba watches only a kernel's own file, and would miss a change in what it calls."""

    _py_file: str

    def get_source_stamp(self) -> bytes:
        return _digest(Path(self._py_file))


class _CacheFiles(caching.CompileResultCacheImpl):
    _locator_classes = tuple(
        type(locator.__name__, (_StampedBySource, locator), {})
        for locator in (
            caching.UserProvidedCacheLocator,
            caching.InTreeCacheLocator,
            caching.UserWideCacheLocator,
        )
    )


class _Cache(caching.FunctionCache):
    _impl_class = _CacheFiles
    _announced = threading.Event()

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own method would first import all that compiling needs, which takes far longer.
        rtsys.initialize(context)
        with suppress(OSError):
            if cached := self._load_overload(signature, context):
                return cached
        if not self._announced.is_set():
            self._announced.set()
            if sys.stderr and sys.stderr.isatty():
                print("curvewise: compiling for this computer, once only...", file=sys.stderr)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # A full disk costs the cache, not the fit.
            super().save_overload(signature, compiled)
