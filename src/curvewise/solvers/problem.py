"""What is to be solved."""

from dataclasses import dataclass
from typing import Any

from curvewise.data.source import Source
from curvewise.models.base import Model


@dataclass(slots=True)
class Problem:
    """Rows, a bound model, and how the data scatter and what is believed. Never modified.

    None stands for the plainest choice: independent normal noise, no prior, no `start`,
    `bounds` or `fixed`, and the solver that suits the rest.
    """

    rows: Source
    model: Model
    prior: Any = None
    noise: Any = None
    rescale: bool = False
    constraints: Any = None
    solver: Any = None
    seed: int = 0

    @property
    def estimates_noise(self) -> bool:
        return self.rescale or not self.rows.has_sigma
