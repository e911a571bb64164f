"""The decorators that compile every kernel, under one shared setting.

`kernel` marks a function that Python calls. Its annotations (see `arrays`) are its only
signature, compiled when first needed and cached on disk (see `caching`). `routine` marks a
function that only kernels call. Both release the GIL, divide as NumPy does, and are compiled by
the shortened `pipeline`.

A kernel calls another by its symbol. Numba would instead link in a copy, and optimise that again
in every caller, which doubles the time to compile.
"""

import functools
import gc
import threading
from collections.abc import Callable
from concurrent.futures import Future
from types import ModuleType
from typing import Any, TypeVar, cast, get_type_hints

import numba
from llvmlite import binding
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from curvewise.kernels.caching import cache_for
from curvewise.kernels.pipeline import Pipeline

Function = TypeVar("Function", bound=Callable[..., Any])

# Lets sums vectorise and products fuse. NaN and infinity keep their meaning.
REORDER = frozenset({"reassoc", "contract", "nsz"})
FUSE = frozenset({"contract"})
# For compensated arithmetic, which any reordering would undo.
STRICT: frozenset[str] = frozenset()
# For functions that allocate nothing: it spares the atomic counting of references to arrays.
BORROW = frozenset({"borrow"})

_SCALARS = {float: numba.float64, int: numba.int64, bool: numba.boolean}


def kernel(flags: frozenset[str] = STRICT) -> Callable[[Function], Function]:
    """Compile a function for calls from Python and from other kernels."""
    return lambda function: cast(Any, _Kernel(function, flags))


def routine(
    flags: frozenset[str] = STRICT, *, inline: bool = False
) -> Callable[[Function], Function]:
    """Compile a function into the kernels that call it."""
    return lambda function: cast(Any, _Routine(function, flags, inline))


def compile_all(module: ModuleType) -> int:
    """Compile the kernels that a module defines, and count them."""
    kernels = [each for each in vars(module).values() if isinstance(each, _Kernel)]
    own = [each.compile() for each in kernels if each.__module__ == module.__name__]
    return len(own)


def _jit(function: Callable[..., Any], flags: frozenset[str], **options: bool) -> Any:
    return numba.njit(
        function,
        pipeline_class=Pipeline,
        nogil=True,
        error_model="numpy",
        fastmath=set(flags - BORROW) or False,
        _nrt=not flags >= BORROW,
        no_cfunc_wrapper=True,
        **options,
    )


class _Routine:
    """Its dispatcher is made when a caller compiles, which a cached kernel never does."""

    def __init__(self, function: Callable[..., Any], flags: frozenset[str], inline: bool) -> None:
        self._function, self._flags, self._inline = function, flags, inline

    @functools.cached_property
    def _numba_type_(self) -> Any:
        options = {"no_cpython_wrapper": True, "forceinline": self._inline}
        self._dispatcher = _jit(self._function, self._flags, **options)  # Its type is weak.
        return self._dispatcher._numba_type_


class _Kernel:
    def __init__(self, function: Callable[..., Any], flags: frozenset[str]) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._flags = flags
        self._cache = cache_for(function, flags)
        self._compiled: Any = None

    def __call__(self, *arguments: Any) -> Any:
        return (self._compiled or self._compile_aside())(*arguments)

    @functools.cached_property
    def _numba_type_(self) -> Any:
        (result,) = (self._compiled or self.compile()).overloads.values()
        return _external(self._symbol, result.signature)

    @property
    def _symbol(self) -> str:
        return f"{self._function.__module__}.{self._function.__name__}"

    def _compile_aside(self) -> Any:
        """In another thread, because LLVM's callbacks would swallow a Ctrl-C in this one."""
        compiled: Future[Any] = Future()

        def work() -> None:
            try:
                compiled.set_result(self.compile())
            except Exception as error:
                compiled.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        return compiled.result()

    def compile(self) -> Any:
        hints = get_type_hints(self._function, include_extras=True)
        signature = tuple(_numba_type(hint) for name, hint in hints.items() if name != "return")
        for callee in _kernels_called_by(self._function):
            callee._compiled or callee.compile()
        dispatcher = _jit(self._function, self._flags)
        dispatcher._cache = self._cache
        with global_compiler_lock:
            if self._compiled is None:
                # Compiling makes millions of objects, which the collector would search in vain.
                thresholds = gc.get_threshold()
                gc.set_threshold(thresholds[0] and 1_000_000)
                try:
                    dispatcher.compile(signature)
                finally:
                    gc.set_threshold(*thresholds)
                dispatcher.disable_compile()
                result = dispatcher.overloads[signature]
                address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
                binding.add_symbol(self._symbol, address)
                self._compiled = dispatcher
        return self._compiled


def _external(symbol: str, signature: Any) -> Any:
    """The type of a function, compiled by Numba, that is found by its symbol when code loads."""
    result, kinds = signature.return_type, signature.args

    def generate(context: Any, builder: Any, given: Any, arguments: Any) -> Any:
        values = zip(cgutils.unpack_tuple(builder, arguments[0]), given.args[0], kinds, strict=True)
        converted = [context.cast(builder, *each) for each in values]
        kind = context.call_conv.get_function_type(result, kinds)
        function = cgutils.get_or_insert_function(builder.module, kind, symbol)
        status, value = context.call_conv.call_function(builder, function, result, kinds, converted)
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        return value

    @intrinsic
    def call(_context: Any, *arguments: Any) -> Any:
        return result(numba.types.StarArgTuple(arguments)), generate

    cpu_target.typing_context.refresh()
    return cpu_target.typing_context.resolve_value_type(call)


def _kernels_called_by(function: Any) -> set[_Kernel]:
    """Directly, or through routines."""
    called: set[_Kernel] = set()
    for name in function.__code__.co_names:
        value = function.__globals__.get(name)
        if isinstance(value, _Kernel):
            called.add(value)
        elif isinstance(value, _Routine):
            called |= _kernels_called_by(value._function)
    return called


def _numba_type(hint: Any) -> Any:
    if hint in _SCALARS:
        return _SCALARS[hint]
    dtype, ndim, order, writable = hint.__metadata__[0]
    return numba.types.Array(getattr(numba, dtype), ndim, order, readonly=not writable)
