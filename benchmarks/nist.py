"""NIST's certified nonlinear problems, read from the public data beside the project."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

PUBLIC_DATA = Path(__file__).parents[2] / "shared" / "data"


class Certified(NamedTuple):
    """`params`, `stderr` and each of the two `starts` are dicts by parameter name."""

    name: str
    formula: str
    x: np.ndarray
    y: np.ndarray
    starts: tuple[dict[str, float], dict[str, float]]
    params: dict[str, float]
    stderr: dict[str, float]
    rss: float

    def is_reached_by(self, rss: float) -> bool:
        # Lanczos1's residuals are the rounding of its data, which float64 itself disturbs.
        return abs(rss / self.rss - 1) < (1e-2 if self.name == "Lanczos1" else 1e-8)


def nonlinear_problems(folder: Path = PUBLIC_DATA) -> list[Certified]:
    problems = []
    for entry in json.loads((folder / "nist" / "nonlinear.json").read_text()):
        table = np.genfromtxt(folder / "nist" / entry["csv"], delimiter=",", names=True)
        x = np.column_stack([table[name] for name in entry["columns"]]).squeeze()
        y = np.log(table["y"]) if entry["response"] == "log(y)" else table["y"].copy()
        first, second, params, stderr = (
            {f"b{i}": float(value) for i, value in enumerate(entry[field], 1)}
            for field in ("start1", "start2", "params", "stderr")
        )
        certified = (first, second), params, stderr, float(entry["rss"])
        problems.append(Certified(entry["name"], entry["formula"], x, y, *certified))
    return problems
