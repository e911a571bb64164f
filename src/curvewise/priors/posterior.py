"""A fit's posterior, which can be the next fit's prior."""

from curvewise.data.source import Labels
from curvewise.kernels.arrays import Array
from curvewise.models.base import Model
from curvewise.probability.normal import Normal


class Posterior(Normal):
    """A `Normal` over the parameters of `model`, which also keeps its internal form.

    The covariance of reported parameters can be too ill-conditioned to compute with, so a later
    fit uses `coefficients` and `factor`, a root of their covariance.
    """

    # The columns and units that the parameters refer to.
    labels = Labels()

    def __init__(self, model: Model, params: Array, coefficients: Array, factor: Array) -> None:
        self._set_up(params, model.to_params(factor))
        self.model, self.coefficients, self.factor = model, coefficients, factor

    @property
    def names(self) -> tuple[str, ...]:
        return self.model.names
