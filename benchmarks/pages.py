"""Writes measured tables into docs/speed.md, each between the comments that bear its name."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

from llvmlite.binding import get_host_cpu_name

from curvewise.kernels.threads import thread_count

PAGE = Path(__file__).parents[1] / "docs" / "speed.md"
LIBRARIES = ("numpy", "scipy", "numba", "scikit-learn", "statsmodels", "lmfit", "polars")


def duration(seconds: float) -> str:
    unit, name = next(pair for pair in ((1, "s"), (1e-3, "ms"), (0, "µs")) if seconds >= pair[0])
    return f"{float(f'{seconds / (unit or 1e-6):.3g}'):g} {name}"


def write_table(name: str, header: list[str], rows: list[list[str]], keep_others=False) -> None:
    """With `keep_others`, rows that were not measured again stay as they are."""
    lines = {row[0]: _line(row) for row in rows}
    if keep_others:
        earlier = _section(name).search(PAGE.read_text("utf-8"))[2].strip().splitlines()[2:]
        lines = {line.split(" | ")[0][2:]: line for line in earlier} | lines
    _replace(name, "\n".join([_line(header), _line(["---"] * len(header)), *lines.values()]))
    libraries = ", ".join(f"{library} {version(library)}" for library in LIBRARIES)
    _replace(
        "machine",
        f"Measured on {os.cpu_count()} cores ({get_host_cpu_name()}, {platform.system()}) with "
        f"{thread_count()} threads, Python {platform.python_version()},\n{libraries}.",
    )


def _line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _section(name: str) -> re.Pattern[str]:
    return re.compile(f"(<!-- {name} -->\n)(.*?)(<!-- end -->)", re.DOTALL)


def _replace(name: str, text: str) -> None:
    page = _section(name).sub(lambda m: f"{m[1]}\n{text}\n\n{m[3]}", PAGE.read_text("utf-8"))
    PAGE.write_text(page, "utf-8")
