"""`fit_many`: one model, fitted to each of many curves."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from curvewise.batches.batch import Batch
from curvewise.batches.inputs import Inputs, arrange, is_lazy
from curvewise.batches.labels import by_dimension, check_labels
from curvewise.batches.long_form import arrange_long
from curvewise.batches.noise import common_noise, pooled_noise
from curvewise.batches.responses import arrange_responses
from curvewise.batches.sampling import typical_curves
from curvewise.batches.stack import Stack
from curvewise.data.columns import ColumnLike, ColumnsLike, days_since
from curvewise.data.complex import as_responses, is_complex
from curvewise.data.frames import DataLike, is_xarray
from curvewise.data.images import as_pixels
from curvewise.data.source import Source
from curvewise.data.windows import Window
from curvewise.errors import InputError
from curvewise.likelihoods.base import NoiseLike
from curvewise.models.base import Model, ModelLike
from curvewise.models.short_names import as_model, has_responses
from curvewise.present.progress import progress
from curvewise.priors.short_names import PriorLike, as_prior
from curvewise.regression.constraints import BoundsLike
from curvewise.results.fits import Fits, Numbers

if TYPE_CHECKING:
    from curvewise.optimise.step_sizes import Descent


def fit_many(
    x: ColumnsLike,
    Y: ColumnsLike,
    model: ModelLike,
    *,
    data: DataLike | None = None,
    by: ColumnsLike | None = None,
    dim: Hashable | None = None,
    sigma: ColumnsLike | None = None,
    rescale: bool = False,
    sigma_x: ColumnsLike | None = None,
    noise: NoiseLike = "auto",
    trials: ColumnLike | None = None,
    censored: ColumnLike | None = None,
    prior: PriorLike = None,
    shape: str | Sequence[str] | None = None,
    start: Mapping[str, ArrayLike] | None = None,
    bounds: BoundsLike | None = None,
    fixed: Mapping[str, ArrayLike] | None = None,
    within: ColumnLike | None = None,
    exclude: ColumnLike | None = None,
    solver: "Descent | None" = None,
    seed: int = 0,
) -> Fits:
    """Fit the model to each curve along the last axis of Y, as `fit` would.

    A curve that cannot be fitted has `ok` false and NaN for its numbers, and spares the others.

    Parameters
    ----------
    x : array_like or str
        `(n,)` or `(n, k)` for all curves, or `(..., n)` or `(..., n, k)` for each. With a
        `DataArray` it may be the name of a coordinate.
    Y : array_like or dict
        `(..., n)`: a NumPy or Dask array, a frame with a curve in each row, or a `DataArray`.
        Points that are NaN or masked are left out of their curve. For a model of several responses,
        a dict of such arrays.
    model : Model, str, callable or dict
        As for `fit`, except "auto".
    data, by : optional
        For long-form data: a table or file, and the column or columns whose labels tell the curves
        apart. x, Y and the errors are then columns, or their names.
    dim : str, optional
        The dimension of a `DataArray` along which the curves run.
    sigma, sigma_x, trials, censored : array_like, optional
        As for `fit`: a number, or anything that broadcasts to the shape of Y.
    start, fixed : dict, optional
        By parameter name: numbers, or arrays with one for each curve.
    rescale, noise, prior, bounds, shape, within, exclude, solver, seed
        As for `fit`. They apply to every curve.

    Returns
    -------
    Fits

    Examples
    --------
    >>> fits = cw.fit_many([0, 1, 2, 3, 4], [[1, 3, 4, 8, 9], [9, 8, 4, 3, 1]], "line")
    >>> fits["b"].round(1)
    array([ 2.1, -2.1])
    """
    if isinstance(model, str) and model == "auto":
        raise InputError(
            "fit_many needs a model with parameters, which the automatic curve has not. "
            'For a flexible curve use "splines:20" with prior="auto".'
        )
    ties = {k: v for k, v in fixed.items() if isinstance(v, str)} if type(fixed) is dict else {}
    fixed = {k: v for k, v in fixed.items() if k not in ties} if ties and fixed else fixed
    given: Any = {
        "x": x,
        "y": Y,
        "sigma": sigma,
        "sigma_x": sigma_x,
        "start": start,
        "fixed": fixed,
    }
    given |= {"trials": trials, "censored": censored}
    frame, is_long = None, by is not None or data is not None
    given, pixels = as_pixels(given)
    if is_xarray(given["y"]) and not is_long:
        given, frame = by_dimension(given, dim)
    elif dim is not None:
        raise InputError("dim is for an xarray DataArray. Move that axis to the end of Y instead.")
    elif not is_long:
        check_labels(given)
    frozen = as_prior(prior).frozen_model or model
    origin = getattr(frozen, "origin", None)
    if is_long and has_responses(frozen, None):
        raise InputError("by takes one response. For several, use cw.fit with groups=.")
    if is_long:
        inputs = arrange_long(data, by, given, origin)
    elif has_responses(frozen, None):
        inputs = arrange_responses(given, origin)
    elif is_complex(given["y"]):
        inputs = arrange_responses(as_responses(given), origin)
        inputs = inputs._replace(labels=inputs.labels._replace(is_complex=True))
    else:
        inputs = arrange(**given, origin=origin)
    if not is_lazy(inputs.y):
        inputs = inputs.computed()
    if pixels:
        inputs = inputs._replace(labels=inputs.labels._replace(y="image", shape=pixels))
    options: dict[str, Any] = {"rescale": rescale, "noise": noise, "prior": prior, "bounds": bounds}
    options |= {"solver": solver, "seed": seed, "ties": ties, "shape": shape}
    if within is not None or exclude is not None:
        inputs, options["window"] = _windowed(inputs, within, exclude)
    if as_model(model).lacks_count:
        model = _with_peak_count(as_model(model), inputs, seed)
    batch, numbers = _solved(inputs, model, options)
    if batch.problem.noise.argument == "auto":
        batch, numbers = _with_common_noise(batch, numbers, inputs, model, options)
    return Fits.of(batch, numbers, inputs.shape, frame)


def _windowed(inputs: Inputs, within: Any, exclude: Any) -> tuple[Inputs, Window]:
    """With NaN in place of the y that are left out."""
    like, x = Source(), inputs.x[..., 0]
    if x.dtype.kind == "M":
        if inputs.origin is None and x.size > x.shape[-1]:
            raise InputError("within and exclude need the same dates for all curves.")
        origin = np.nanmin(x) if inputs.origin is None else inputs.origin
        inputs, x = inputs._replace(origin=origin), days_since(x, origin)
    like.labels, like.origin = inputs.labels, inputs.origin
    like.columns = inputs.x.shape[-1] - bool(inputs.responses)
    window = Window.of(within, exclude, like)
    return inputs._replace(y=inputs.y + np.where(window.omits(x), np.nan, 0.0)), window


def _with_peak_count(model: Model, inputs: Inputs, seed: int) -> Model:
    """All curves get one number of peaks, which some of them choose."""
    from curvewise.optimise.multistart.search import with_peak_count

    if not is_lazy(inputs.y):
        stack = Stack(inputs, 0)
        some = map(stack.rows, typical_curves(inputs, 8))
        if curves := [rows for rows in some if 2 * rows.n > stack.n]:
            return with_peak_count(
                model.bind(max(curves, key=lambda rows: np.ptp(rows.x))), curves, None, seed
            ).written
    raise InputError("The number of peaks is chosen on whole curves in memory. Give Peaks its n.")


def _batch_of(inputs: Inputs, model: Any, options: dict[str, Any]) -> Any:
    if not is_lazy(inputs.y):
        return Batch(inputs, model, options)
    from curvewise.batches.chunks import Chunks

    return Chunks(inputs, model, options)


def _solved(
    inputs: Inputs, model: Any, options: dict[str, Any], starts: Any = None
) -> tuple[Any, Numbers]:
    batch = _batch_of(inputs, model, options)
    if (noise := pooled_noise(batch.problem.noise, inputs, model, options, starts)) is not None:
        batch = _batch_of(inputs, model, options | {"noise": noise})
    with progress("Fitting curves", inputs.count) as report:
        return batch, batch.solve(report, starts)


def _with_common_noise(
    batch: Any, plain: Numbers, inputs: Inputs, model: Any, options: dict[str, Any]
) -> tuple[Any, Numbers]:
    """A curve that the chosen noise cannot fit keeps the `plain` numbers of least squares."""
    noise: Any = common_noise(batch, plain)
    if noise.is_least_squares:
        return batch, plain
    options = options | {"noise": noise}
    if noise.name == "misfit" and not batch.problem.shape:
        plain.stderr *= noise.widening
        return _batch_of(inputs, model, options), plain
    chosen, numbers = _solved(inputs, model, options, plain.params)
    lost = ~numbers.ok
    numbers.put(lost, Numbers(*(array[lost] for array in vars(plain).values())))
    return chosen, numbers
