"""The residuals that plots show: in units of the noise, if that may differ from row to row."""

from curvewise.data.rows import Rows
from curvewise.inference.fitted import FittedCurve
from curvewise.kernels.arrays import Array


def are_standardised(fit: FittedCurve) -> bool:
    return fit.rows.has_sigma or fit.rows.censored is not None or not fit.noise.is_homogeneous


def residual_label(fit: FittedCurve) -> str:
    return "residual / σ" if are_standardised(fit) else "residual"


def shown_residuals(fit: FittedCurve, rows: Rows) -> Array:
    """For a fit that holds these rows."""
    if are_standardised(fit):
        return fit.noise.scores(rows, fit.curve_at).values
    return fit.row_residuals
