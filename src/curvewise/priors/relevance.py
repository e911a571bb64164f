"""Automatic relevance determination."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Relevance:
    """A ridge penalty of its own for each standardised column, `prior="ard"`.

    The evidence sets the `strengths` if they are None. An infinite one removes its column.
    """

    strengths: tuple[float, ...] | None = None

    def __str__(self) -> str:
        if self.strengths is None:
            return "automatic relevance"
        kept = sum(map(math.isfinite, self.strengths))
        return f"automatic relevance, {kept} of {len(self.strengths)} columns kept"
