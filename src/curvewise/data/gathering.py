"""Validates and converts the columns that a user passes, and builds `Rows` from them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from curvewise.data.alignment import check_alignment
from curvewise.data.columns import FLOAT, as_errors, as_numbers, one_column
from curvewise.data.factors import number_factors
from curvewise.data.frames import column_names
from curvewise.data.groups import given_codes, number_groups
from curvewise.data.outcomes import LimitCell, as_shares, as_sides, read_readings, sigma_of_trials
from curvewise.data.predictors import as_predictors
from curvewise.data.rows import Rows, range_and_fingerprint
from curvewise.data.source import Labels
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.kernels.fingerprint import scan

# Arrays with more numbers than this are borrowed, not copied.
COPY_LIMIT = 1 << 17
# Squares of x, y, sigma and their ratios must fit in float64 with room to be summed.
_LARGEST = 1e140


def gather(
    x: Any,
    y: Any,
    sigma: Any = None,
    sigma_x: Any = None,
    groups: Any = None,
    *,
    trials: Any = None,
    censored: Any = None,
    cluster: Any = None,
    takes_limits: bool = False,
    takes_factors: bool = False,
    origin: np.datetime64 | None = None,
    like: Labels | None = None,
    default_sigma: Any = None,
    place: Callable[[int], str] = "row {}".format,
    allow_empty: bool = False,
) -> Rows:
    """Convert and check the columns, and leave out rows with a missing value.

    Dates count from `origin`, and quantities take the units in `like`, if given.
    `default_sigma` serves where there is no `sigma` and y brings none. `place` words a row's
    position for errors. Text such as "<0.1" is refused unless the caller `takes_limits`,
    and labels in x unless it `takes_factors`.
    """
    is_shared = type(sigma) is float and 1e-50 < sigma < 1e50
    is_simple = sigma_x is groups is default_sigma is None and (sigma is None or is_shared)
    if is_simple and trials is censored is cluster is None and (rows := _rows_of_floats(x, y)):
        rows.origin, rows.sigma = origin, sigma
        if is_shared:
            _check_ratio(rows)
        return rows
    numbers, levels = number_factors(x) if takes_factors else (x, ())
    predictors = as_predictors(numbers, origin, None if like is None else like.x_units)
    response, sides = read_readings(y, censored)
    if sides is not censored and not takes_limits:
        raise LimitCell("y has limits such as <0.1, which only a fit of rows in memory can use.")
    y_unit = response.unit_text if like is None else like.y_unit
    values, response = predictors.values, response.to(y_unit, "y")
    arrays = {"x": values, "y": one_column(response.numbers("y"), "y")}
    if not 0 < values.ndim < 3 or 0 in values.shape[1:]:
        raise InputError(f"x must have shape (n,) or (n, k), not {values.shape}.")
    if sigma is None and response.sigma is None:
        sigma = default_sigma
    errors = as_errors(sigma, "sigma", y_unit, response.sigma)
    if trials is not None:
        errors = sigma_of_trials(trials, errors)
        if errors.ndim:
            _check_lengths({"y": arrays["y"], "trials": (errors := one_column(errors, "trials"))})
        arrays["y"] = as_shares(arrays["y"], trials, errors)
    if sides is not None:
        arrays["censored"] = one_column(as_sides(sides), "censored")
    x_errors = as_errors(sigma_x, "sigma_x", predictors.error_unit, predictors.sigma)
    shared_sigma, group_names = None, ()
    if errors is not None:
        if errors.ndim:
            arrays["sigma"] = one_column(errors, "sigma")
        else:  # With errors in x, y may be exact.
            shared_sigma = 0.0 if x_errors is not None and not errors else as_shared_sigma(errors)
    if x_errors is not None:
        x_errors = x_errors if x_errors.ndim else np.full(len(values), x_errors)
        arrays["sigma_x"] = one_column(x_errors, "sigma_x")
    if groups is not None:
        arrays["groups"], group_names = number_groups(groups)
    if cluster is not None:
        arrays["cluster"], cluster_names = number_groups(cluster, "cluster")
    _check_lengths(arrays)
    is_plain = type(x) is type(y) is np.ndarray
    if not (is_plain and sigma_x is groups is None):  # Labels take two arguments to clash.
        check_alignment(x=x, y=y, sigma=sigma, sigma_x=sigma_x, groups=groups)
    if not trials is censored is cluster is None:
        check_alignment(x=x, y=y, trials=trials, censored=censored, cluster=cluster)

    rows = _checked_rows(arrays, place, allow_empty)
    rows.sigma, rows.origin, rows.group_names = shared_sigma, predictors.origin, group_names
    if cluster is not None:
        rows.cluster_names = cluster_names
    if not is_plain or predictors.names or predictors.units or y_unit:
        rows.labels = Labels(predictors.names, "".join(column_names(y)), predictors.units, y_unit)
    if levels:
        rows.labels = rows.labels._replace(levels=levels)
    if trials is not None:
        rows.labels = rows.labels._replace(per_trial=True)
    if rows.n:
        _check_magnitude("x", rows.x_range)
        _check_magnitude("y", rows.y_range)
        if errors is not None:
            _check_ratio(rows)
    return rows


def as_shared_sigma(sigma: Any) -> float:
    value = float(as_numbers(sigma, "sigma"))
    if not 1 / _LARGEST < value < _LARGEST:
        raise InputError(
            f"sigma must be positive (between 1e-140 and 1e140), not {value}. "
            "Leave it out to estimate the noise from the data."
        )
    return value


def join(first: Rows, second: Rows) -> Rows:
    """The rows of both, with the labels of the first."""
    both = first, second
    for argument, had, has in (
        ("trials", first.labels.per_trial, second.labels.per_trial),
        ("sigma", first.has_sigma, second.has_sigma),
        ("sigma_x", first.sigma_x is not None, second.sigma_x is not None),
        ("groups", first.groups is not None, second.groups is not None),
        ("cluster", first.clusters is not None, second.clusters is not None),
    ):
        if had != has:
            raise InputError(f"Either the earlier and the new rows have {argument}, or neither.")

    def stack(column: Callable[[Rows], Any]) -> Any:
        return np.concatenate([column(rows) for rows in both])

    sigma: Any = first.sigma
    if first.sigma_per_row or second.sigma_per_row or first.sigma != second.sigma:
        sigma = stack(lambda rows: np.broadcast_to(rows.errors, rows.n))
    joined = gather(
        stack(lambda rows: rows.x),
        stack(lambda rows: rows.y),
        sigma,
        None if first.sigma_x is None else stack(lambda rows: rows.sigma_x),
        None if first.groups is None else stack(lambda r: np.array(r.group_names)[r.groups]),
        censored=None
        if first.censored is second.censored is None
        else stack(lambda rows: np.zeros(rows.n) if rows.censored is None else rows.censored),
        cluster=stack(lambda r: np.array(r.cluster_names)[r.clusters])
        if first.cluster_names
        else None,
        origin=first.origin,
    )
    joined.labels, joined.borrowed = first.labels, ()
    joined.dropped = first.dropped + second.dropped
    joined.excluded, joined.omitted, joined.window = first.excluded, first.omitted, first.window
    if joined.dropped:
        joined.kept = stack(lambda rows: np.ones(rows.n, bool) if rows.kept is None else rows.kept)
        joined.given_x = stack(lambda rows: rows.x if rows.given_x is None else rows.given_x)
        if first.groups is not None:
            joined.given_groups = stack(lambda rows: given_codes(rows, joined.group_names))
    return joined


def _rows_of_floats(x: Any, y: Any) -> Rows | None:
    """The commonest input, small and faultless float64 arrays, without the general checks."""
    if not (type(x) is type(y) is np.ndarray and x.dtype is y.dtype is FLOAT):
        return None
    if not (y.ndim == 1 <= x.ndim <= 2 and 0 < len(x) == len(y) and x.size <= COPY_LIMIT):
        return None
    rows = Rows(x.copy("K"), y.copy())
    if x.ndim == 2:
        if x.shape[1] < 2:
            return None
        rows.columns = x.shape[1]
    x_low, x_high, _ = scan(rows.x.ravel("K"))
    y_low, y_high, _ = scan(rows.y)
    rows.x_range, rows.y_range = (x_low, x_high), (y_low, y_high)
    x_size, y_size = abs(x_low) + abs(x_high), abs(y_low) + abs(y_high)
    is_y_plain = 1 / _LARGEST < y_size < _LARGEST or not y_size
    return rows if is_y_plain and 1 / _LARGEST < x_size < _LARGEST else None


def _checked_rows(arrays: dict[str, Array], place: Callable[[int], str], allow_empty: bool) -> Rows:
    stored, ranges, borrowed = {}, {}, []
    finite = True
    for argument, array in arrays.items():
        if array.size <= COPY_LIMIT or not (array.flags.forc and array.flags.aligned):
            array = array.copy("K")
        low, high, fingerprint = range_and_fingerprint(array)
        if array is arrays[argument]:
            borrowed.append((argument, array, fingerprint))
        stored[argument], ranges[argument] = array, (low, high)
        finite = finite and -math.inf < low <= high < math.inf
    if not finite and len(stored["y"]):
        return _drop_missing(stored, place, allow_empty)
    if not (len(stored["y"]) or allow_empty):
        raise InputError("There are no rows to fit: x and y are empty, or every row lacks a value.")
    rows = Rows(stored["x"], stored["y"])
    rows.columns = 1 if rows.x.ndim == 1 else rows.x.shape[1]
    rows.x_range, rows.y_range, rows.borrowed = ranges["x"], ranges["y"], tuple(borrowed)
    if "sigma" in stored:
        rows.sigmas, rows.sigma_per_row = stored["sigma"], True
        if ranges["sigma"][0] <= 1 / _LARGEST or ranges["sigma"][1] >= _LARGEST:
            wrong = (rows.sigmas <= 1 / _LARGEST) | (rows.sigmas >= _LARGEST)
            remedy = 'Correct it, or put NaN to leave the row out; for counts use noise="poisson".'
            _refuse("sigma", rows.sigmas, wrong, place, "positive (1e-140 to 1e140)", remedy)
    if "sigma_x" in stored:
        rows.sigma_x = errors = stored["sigma_x"]
        _refuse("sigma_x", errors, errors < 0, place, "zero or more", "Correct it.")
    if "censored" in stored and stored["censored"].any():
        rows.censored = stored["censored"]
    if "cluster" in stored:
        rows.clusters = stored["cluster"].astype(np.int64)
    if "groups" in stored:
        rows.groups = stored["groups"].astype(np.int64)
    return rows


def _drop_missing(arrays: dict[str, Array], place: Callable[[int], str], allow_empty: bool) -> Rows:
    kept = np.ones(len(arrays["y"]), bool)
    for argument, array in arrays.items():
        remedy = "Correct it, or put NaN to leave the row out."
        _refuse(argument, array, np.isinf(array), place, "finite", remedy)
        kept &= ~np.isnan(array).reshape(len(kept), -1).any(axis=1)
    complete = {argument: array[kept] for argument, array in arrays.items()}
    rows = _checked_rows(complete, lambda row: place(int(np.flatnonzero(kept)[row])), allow_empty)
    rows.kept, rows.dropped, rows.borrowed = kept, len(kept) - rows.n, ()
    rows.given_x, rows.given_groups = arrays["x"], arrays.get("groups")
    return rows


def _refuse(
    argument: str,
    array: Array,
    wrong: NDArray[np.bool_],
    place: Callable[[int], str],
    needed: str,
    remedy: str,
) -> None:
    if np.count_nonzero(wrong):
        index = np.unravel_index(wrong.argmax(), wrong.shape)
        raise InputError(
            f"{argument} must be {needed}, but is {array[index]:g} in {place(int(index[0]))}. "
            + remedy
        )


def _check_lengths(arrays: dict[str, Array]) -> None:
    count = len(arrays["y"])
    for argument, array in arrays.items():
        if len(array) != count:
            turned = array.ndim == 2 and array.shape[1] == count
            remedy = "Transpose x." if turned else "Give each row one value of both."
            raise InputError(f"{argument} has {len(array)} rows but y has {count}. {remedy}")


def _check_magnitude(argument: str, span: tuple[float, float]) -> None:
    largest = max(-span[0], span[1])
    if largest and not 1 / _LARGEST < largest < _LARGEST:
        raise InputError(
            f"{argument} reaches {largest:g}, whose square float64 cannot hold. "
            "Use units that bring it between 1e-140 and 1e140."
        )


def _check_ratio(rows: Rows) -> None:
    if (largest := max(map(abs, rows.y_range))) and rows.sigma != 0:
        least = range_and_fingerprint(rows.sigmas)[0] if rows.sigma_per_row else rows.sigma or 1.0
        if not least / _LARGEST < largest < least * _LARGEST:
            raise InputError(
                f"y reaches {largest:g} and sigma is {least:g}: float64 cannot hold the square of "
                "their ratio. Give both in the same units."
            )
