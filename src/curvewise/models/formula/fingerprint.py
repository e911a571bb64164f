"""Tells when a Python function is sure to compute what it did when it was last traced."""

from opcode import opmap
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_STEADY_MODULES = ("numpy", "math", "scipy.special")
_DEEPEST = 3


def fingerprint(value: Any, depth: int = 0) -> Any:
    """A hashable summary of a function's code and all that it refers to.

    None if any of that could change unseen, as the items of a list or the fields of an object can.
    """
    if isinstance(value, float | int | np.ufunc):
        return type(value), value
    if isinstance(value, ModuleType):
        return value if value.__name__ in _STEADY_MODULES else None
    if isinstance(value, BuiltinFunctionType):
        return value if value.__module__ == "math" else None
    if type(value) is not FunctionType or depth > _DEEPEST or value.__kwdefaults__ or vars(value):
        return None
    code, known = value.__code__, value.__globals__
    # What an inner function uses, or an import brings in, is not among the globals named here.
    if CodeType in map(type, code.co_consts) or opmap["IMPORT_NAME"] in code.co_code[::2]:
        return None
    used = [known[name] for name in code.co_names if name in known]
    try:
        used += [cell.cell_contents for cell in value.__closure__ or ()]
    except ValueError:  # A name of the enclosing function has no value yet.
        return None
    parts = [fingerprint(part, depth + 1) for part in (*used, *(value.__defaults__ or ()))]
    return None if None in parts else (code, *parts)
