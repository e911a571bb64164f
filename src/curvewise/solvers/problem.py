"""What is to be solved."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from curvewise.data.source import Source
from curvewise.models.base import Model
from curvewise.priors.naming import Prior

if TYPE_CHECKING:
    from curvewise.noise.base import Noise
    from curvewise.solvers.constraints import Constraints
    from curvewise.solvers.linear.descent import Descent


@dataclass(slots=True)
class Problem:
    """Rows, a bound model, and how the data scatter and what is believed. Never modified.

    None stands for the plainest choice: independent normal noise, no prior, no `start`,
    `bounds` or `fixed`, and the solver that suits the rest.
    """

    rows: Source
    model: Model
    prior: Prior | None = None
    noise: "Noise | None" = None
    rescale: bool = False
    constraints: "Constraints | None" = None
    solver: "Descent | None" = None
    seed: int = 0

    @property
    def estimates_noise(self) -> bool:
        return self.rescale or not self.rows.has_sigma
