"""The checked data of a batch in memory."""

import math
from typing import Any

import numpy as np

from curvewise.batches.inputs import Inputs
from curvewise.batches.lines import Lines
from curvewise.data.gathering import gather
from curvewise.data.rows import Rows
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.objective.backends import NO_SIGMAS, Data

# A curve with a value that is not strictly between these is left to `gather` to judge.
_LIMITS = {
    "x": (-math.inf, math.inf),
    "Y": (-1e140, 1e140),
    "sigma": (1e-140, 1e140),
    "sigma_x": (-math.ulp(0.0), math.inf),
    "censored": (-math.inf, math.inf),
}


class Stack:
    """`count` curves of `n` points. `corner` is the index of the first in a larger batch."""

    def __init__(self, inputs: Inputs, corner: Any = 0) -> None:
        self.shape, self.count, self.n = inputs.shape, inputs.count, inputs.y.shape[-1]
        self._labels, self._origin, self._corner = inputs.labels, inputs.origin, corner
        self._responses, self.members = inputs.responses, inputs.members
        self.x = Lines("x", inputs.x, self.shape, inputs.x.shape[-2:], inputs.origin)
        self.y = Lines("Y", inputs.y, self.shape, (self.n,))
        self.sigma, self.sigma_x, self.censored = (
            None if array is None else Lines(argument, array, self.shape, (self.n,))
            for argument, array in zip(("sigma", "sigma_x", "censored"), inputs[2:5], strict=True)
        )
        for lines in self._all() if self.count else ():
            for job in lines.survey(*_LIMITS[lines.argument]):
                try:
                    self.rows(job)
                except InputError as error:
                    raise self.blaming(job, error) from None

    def rows(self, job: int) -> Rows:
        """The rows of one curve, of which there may be none."""
        x, y, sigma, sigma_x, censored = (
            None if lines is None else lines.of_curve(job)
            for lines in (self.x, self.y, self.sigma, self.sigma_x, self.censored)
        )
        if sigma is np.ma.masked or (isinstance(sigma, np.floating) and np.isnan(sigma)):
            sigma = np.full(self.n, math.nan)
        sides = None if censored is None else np.broadcast_to(censored, self.n)
        if self.members is None:
            return self._gather(x, y, sigma, sigma_x, censored=sides)
        count = len(self.members.rows[job])
        padded: Any = x, y, sigma, sigma_x, sides
        *columns, sides = (each[:count] if np.ndim(each) else each for each in padded)
        rows = self._gather(*columns, censored=sides)
        rows.places = self.members.places_of(job)
        return rows

    def blank_rows(self) -> Rows:
        """Zeros at the fullest x of a few curves, for binding a model."""
        job = 0
        if len(self.x) > 1:
            jobs = np.linspace(0, self.count - 1, min(self.count, 64), dtype=int)
            job = jobs[np.isnan(self.x[jobs]).sum(axis=(1, 2)).argmin()]
        anywhere = np.ones(self.x.shape[1:])
        rows = self._gather(self.x.of_curve(job) if len(self.x) else anywhere, np.zeros(self.n))
        return rows if rows.n else self._gather(anywhere, np.zeros(self.n))

    def data(self, jobs: Any) -> Data:
        """Some of the curves, as kernels take them."""
        return self.x[jobs], self.y[jobs], NO_SIGMAS if self.sigma is None else self.sigma[jobs]

    def shared_sigmas(self) -> Array | None:
        """The sigmas, if all curves have the same x and sigmas, and so the same weighted design."""
        sigmas = np.ones((1, self.n)) if self.sigma is None else self.sigma
        return sigmas[:1][0] if len(self.x) == len(sigmas) == 1 else None

    def doses(self, jobs: Any) -> Any:
        """Each curve's least and greatest x. The zero of untreated controls is not a dose."""
        x = np.where(np.isnan(self.y[jobs]), math.nan, self.x[jobs][..., 0])
        x[(x == 0) & ~(x < 0).any(axis=1, keepdims=True)] = math.nan
        return extremes(x)

    def check_unchanged(self, *jobs: int) -> None:
        for lines in self._all():
            lines.check_unchanged(jobs)

    def blaming(self, job: int, error: Exception) -> InputError:
        if self.members is not None:
            return InputError(f"In the rows of {self.members.title(job)}: {error}")
        index = np.add(np.unravel_index(job, self.shape), self._corner)
        return InputError(f"In Y[{', '.join(map(str, index)) or '...'}]: {error}")

    def _gather(self, x: Any, y: Any, sigma: Any = None, sigma_x: Any = None, **more: Any) -> Rows:
        x = x[:, 0] if x.shape[1] == 1 else x
        rows = gather(x, y, sigma, sigma_x, origin=self._origin, allow_empty=True, **more)
        rows.labels = self._labels
        if self._responses:
            rows.response_names, rows.response_units = zip(*self._responses.items(), strict=True)
            if rows.n:
                rows.x_range = rows.x[:, :-1].min(), rows.x[:, :-1].max()
        return rows

    def _all(self) -> list[Lines]:
        every = self.x, self.y, self.sigma, self.sigma_x, self.censored
        return [lines for lines in every if lines is not None]


def extremes(lines: Array) -> Array:
    """`(..., 2)`: the least and greatest of each line, without its NaN."""
    return np.stack([np.fmin.reduce(lines, axis=-1), np.fmax.reduce(lines, axis=-1)], axis=-1)
