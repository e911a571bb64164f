"""Principal components, singular values, and the subspaces that they span."""

from curvewise.subspaces.decomposition import SVD, best_fit_subspace, low_rank, svd
from curvewise.subspaces.iteration import (
    Iteration,
    power_iteration,
    subspace_iteration,
    subspace_steps,
    trim,
)
from curvewise.subspaces.principal import PCA, pca
from curvewise.subspaces.projection import projection_dimension, random_projection
from curvewise.subspaces.ranks import column_space, null_space, pinv, rank

__all__ = [
    "PCA",
    "SVD",
    "Iteration",
    "best_fit_subspace",
    "column_space",
    "low_rank",
    "null_space",
    "pca",
    "pinv",
    "power_iteration",
    "projection_dimension",
    "random_projection",
    "rank",
    "subspace_iteration",
    "subspace_steps",
    "svd",
    "trim",
]
