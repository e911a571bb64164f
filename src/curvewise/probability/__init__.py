"""Probability: the Gaussian, small exact posteriors, tail bounds and high dimensions."""

from curvewise.probability.approximation import laplace
from curvewise.probability.bounds import (
    chebyshev_bound,
    chernoff_bound,
    markov_bound,
    sample_size,
    subgaussian_bound,
)
from curvewise.probability.geometry import (
    ball_volume,
    box_muller,
    cube_share,
    cylinder_area,
    cylinder_volume,
    equator_bound,
    equator_share,
    near_orthogonality,
    sample_ball,
    sample_sphere,
    shell_share,
    sphere_area,
)
from curvewise.probability.information import fisher_information, kl_divergence
from curvewise.probability.normal import Normal
from curvewise.probability.samples import (
    coin_posterior,
    gaussian_ml,
    mean_posterior,
    standard_error,
    total_variance,
)

__all__ = [
    "Normal",
    "ball_volume",
    "box_muller",
    "chebyshev_bound",
    "chernoff_bound",
    "coin_posterior",
    "cube_share",
    "cylinder_area",
    "cylinder_volume",
    "equator_bound",
    "equator_share",
    "fisher_information",
    "gaussian_ml",
    "kl_divergence",
    "laplace",
    "markov_bound",
    "mean_posterior",
    "near_orthogonality",
    "sample_ball",
    "sample_size",
    "sample_sphere",
    "shell_share",
    "sphere_area",
    "standard_error",
    "subgaussian_bound",
    "total_variance",
]
