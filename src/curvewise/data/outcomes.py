"""Readings that are not plain measurements: limits such as "<0.1", and successes out of trials."""

import re
from typing import Any

import numpy as np

from curvewise.data.columns import Column, as_numbers, read_column
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array

LIMIT_MARK = re.compile(r"\s*(?:[<>]=?|[≤≥])\s*(?=[-+−]?[.,]?\d)")


class LimitCell(InputError):
    """There is a cell such as <0.1, which only the y of a fit in memory may have."""


def split_limit(cell: Any) -> tuple[Any, float]:
    """A cell less any mark of a limit; and -1 if the truth is below it, 1 if above, or else 0."""
    if not (isinstance(cell, str) and (mark := LIMIT_MARK.match(cell))):
        return cell, 0.0
    return cell[mark.end() :], 1.0 if mark[0].strip()[0] in ">≥" else -1.0


def read_readings(y: Any, censored: Any, argument: str = "y") -> tuple[Column, Any]:
    """The column y, and `censored`: as it was given, or as text such as "<0.1" in y says."""
    try:
        column = read_column(y, argument)
        if column.values.dtype != object:  # A file's column comes with its limits as text.
            return column, censored
        cells, unit = column.values, column.unit
    except InputError:
        cells, unit = np.asarray(y, object), None
        if not any(split_limit(cell)[1] for cell in cells.flat):
            raise
    pairs = [split_limit(cell) for cell in cells.flat]
    if censored is not None:
        raise InputError(f"censored is given twice, since {argument} marks limits. Leave it out.")
    values = np.array([_as_number(cell) for cell, _ in pairs], object).reshape(cells.shape)
    sides = np.reshape([side for _, side in pairs], cells.shape)
    return Column(read_column(values, argument).values, unit), sides


def as_sides(censored: Any) -> Array:
    """`censored` as numbers. True is refused, since it does not say on which side the truth is."""
    sides = as_numbers(censored, "censored")
    is_flag = np.asarray(censored).dtype == bool and sides.any()
    if is_flag or not (np.isin(sides, (-1, 0, 1)) | np.isnan(sides)).all():
        raise InputError(
            "censored must be -1 where the truth is below y, 1 where it is above, and 0 where y "
            "was measured. For a mask of rows below their limit, pass -1*mask."
        )
    return sides


def sigma_of_trials(trials: Any, sigma: Any) -> Any:
    """1/√trials, which is how rows hold their trials. Rows of no trials are left out."""
    if sigma is not None:
        raise InputError("trials sets the error of each row. Leave out sigma.")
    trials = as_numbers(trials, "trials")
    if (wrong := (trials < 0) | np.isinf(trials) | (trials > np.floor(trials))).any():
        raise InputError(f"trials must be whole and not negative, not {trials[wrong].flat[0]:g}.")
    if not (trials > 0).any():
        raise InputError("trials is never positive, so there is nothing to fit.")
    return np.where(trials > 0, trials, np.nan) ** -0.5


def as_shares(successes: Any, trials: Any, sigma: Array) -> Any:
    """The successes over their trials, given `sigma_of_trials`."""
    is_empty = as_numbers(trials, "trials").reshape(sigma.shape) == 0
    if is_empty.any() and ((successes > 0) & is_empty).any():
        raise InputError("A row has successes but no trials. Correct it.")
    return successes / trials_of(sigma)


def trials_of(sigma: Any) -> Any:
    return np.rint(1 / np.square(sigma))


def _as_number(cell: Any) -> Any:
    """A data frame's column that has a limit holds its numbers as text too."""
    try:
        return float(cell.strip() or "nan") if isinstance(cell, str) else cell
    except ValueError:
        return cell
