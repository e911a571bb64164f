"""A batch in a Dask array: each chunk of curves is fitted where it lives."""

from collections.abc import Callable
from itertools import accumulate, pairwise, product
from typing import Any

import dask
import numpy as np

from curvewise.batches.batch import Batch
from curvewise.batches.inputs import Inputs
from curvewise.results.fit import Fit
from curvewise.results.fits import Numbers


class Chunks:
    """Does what a `Batch` does. Only numbers come back, until a curve is indexed."""

    members = projection = None

    def __init__(self, inputs: Inputs, model: Any, options: dict[str, Any]) -> None:
        self._inputs, self._model, self._options = inputs, model, options
        self.problem = self._one_curve(0).problem

    def solve(self, report: Callable[[float], object], starts: Any = None) -> Numbers:
        inputs = self._inputs
        y = inputs.y.rechunk({-1: -1})
        edges = (pairwise(accumulate(lengths, initial=0)) for lengths in y.chunks[:-1])
        blocks = [tuple(slice(*pair) for pair in block) for block in product(*edges)]
        shared = self._model, self._options, inputs.mapped(lambda _: ...)
        settings = dask.delayed(shared, traverse=False)
        others, tasks = inputs._replace(y=None), []
        places = np.arange(inputs.count).reshape(inputs.shape)
        for block, curves in zip(blocks, y.to_delayed().flat, strict=True):
            part, corner = others.block(block)._replace(y=curves), [axis.start for axis in block]
            own = None if starts is None else starts[places[block].ravel()]
            # Each array is an argument of its own, because Dask reorders those in a container.
            arrays: list[Any] = []
            part.mapped(arrays.append)
            tasks.append(dask.delayed(_solve)(settings, corner, own, *arrays))
        numbers = Numbers.blank(self.problem.model.size, inputs.count)
        for block, found in zip(blocks, dask.compute(*tasks), strict=True):
            numbers.put(places[block].ravel(), found)
        report(inputs.count)
        return numbers

    def fit_of(self, job: int, params: Any) -> Fit:
        batch = self._one_curve(job)
        batch.retrace(params[None])
        return batch.fit_of(0, params)

    def limits(self, jobs: Any, numbers: Numbers, level: float) -> Any:
        """None are found together."""
        return np.full((len(jobs), self.problem.model.size, 2), np.nan)

    def doses(self, jobs: Any) -> Any:
        return np.reshape([self._one_curve(job).doses([0]) for job in jobs], (-1, 2))

    def _one_curve(self, job: int) -> Batch:
        shape = self._inputs.shape
        index = np.unravel_index(job, shape) if self._inputs.count else (0,) * len(shape)
        part = self._inputs.block(tuple(slice(i, i + 1) for i in index))
        return Batch(part.computed(), self._model, self._options, index)


def _solve(settings: Any, corner: list[int], starts: Any, *arrays: Any) -> Numbers:
    """The `arrays` fill the blanks of the inputs, in the order in which `mapped` visits them."""
    (model, options, blank), remaining = settings, iter(arrays)
    inputs = blank.mapped(lambda _: next(remaining))
    return Batch(inputs, model, options, corner).solve(lambda _done: None, starts)
