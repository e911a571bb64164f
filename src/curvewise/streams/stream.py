"""Sequential learning: rows go in one by one or in blocks, and only their summary stays."""

import threading
from dataclasses import replace
from typing import Any, Self

import numpy as np

from curvewise.data.columns import Column, ColumnLike, ColumnsLike, read_column
from curvewise.data.frames import column_keys, is_named_row, select
from curvewise.data.gathering import gather
from curvewise.data.predictors import fitted_columns
from curvewise.data.rows import Rows
from curvewise.errors import InputError
from curvewise.models.base import ModelLike
from curvewise.objective.problem import Problem
from curvewise.optimise.linear import solve_reduced
from curvewise.present.wording import counted
from curvewise.present.writing import Location
from curvewise.priors.short_names import PriorLike
from curvewise.regression.merging.conversion import can_change_origin
from curvewise.regression.merging.summary import Summary
from curvewise.results.fit import Fit
from curvewise.streams.buffer import RowBuffer
from curvewise.streams.settings import Settings


class Stream:
    """Fits a basis to rows as they arrive, in constant memory and as exactly as `fit` would.

    Several threads may use one stream at once.

    Parameters
    ----------
    model : Model or str
        A basis such as `Polynomial(3)` or "poly:3". One that places its functions by the range of x
        needs its `span` or `centers`.
    sigma : float, optional
        The standard deviation of y, for rows that are added without their own.
    prior, rescale
        As for `fit`, except priors that go back to the rows to choose their strength.
    forget : float, optional
        What each new row multiplies the weights of all earlier ones by. With 0.99 about the last
        100 rows count.

    Examples
    --------
    >>> stream = cw.Stream("poly:1").add([0, 1, 2, 3], [1, 3, 4, 8])
    >>> stream.add(4, 9).fit().params.round(6)
    array([0.8, 2.1])
    """

    def __init__(
        self,
        model: ModelLike,
        sigma: float | None = None,
        prior: PriorLike = None,
        forget: float | None = None,
        *,
        rescale: bool = False,
    ) -> None:
        self.__setstate__((Settings.checked(model, sigma, prior, forget, rescale), None, 0))

    @property
    def n(self) -> int:
        """How many rows have been added, whatever `forget` has left of their weights."""
        with self._lock:
            return self._summary.tally.n + len(self._buffer or ()) if self._summary else 0

    @property
    def dropped(self) -> int:
        """How many rows were left out for a missing value."""
        return self._dropped

    def add(self, x: ColumnsLike, y: ColumnLike, sigma: ColumnLike | None = None) -> Self:
        """Add rows. If they are refused, nothing changes.

        Parameters
        ----------
        x, y, sigma : array_like
            One row, whose y is a number, or a block of rows as for `fit`.

        Returns
        -------
        Stream
            This one.
        """
        row_sigma = self._settings.sigma if sigma is None else sigma
        with self._lock:
            buffer = self._buffer
            if buffer is None or not buffer.accept(x, y, row_sigma):
                self._add_block(self._gather(x, y, sigma))
            elif buffer.is_full:
                self._flush()
        return self

    def merge(self, other: "Stream") -> Self:
        """Add the rows of another stream, as if they arrived now.

        Parameters
        ----------
        other : Stream
            It must have the same settings, and does not change.

        Returns
        -------
        Stream
            This one.
        """
        if not isinstance(other, Stream) or other is self:
            raise InputError("A stream can merge only another Stream. To add rows, use add.")
        settings, summary, dropped = other.__getstate__()
        self._settings.require_same(settings)
        with self._lock:
            self._flush()
            if summary is not None:
                self._append(summary)
            self._dropped += dropped
        return self

    def fit(self) -> Fit:
        """The fit of the rows so far. It does not change when more are added.

        Before the first row its posterior is the prior, given a `Normal` prior and a `sigma`.

        Returns
        -------
        Fit
        """
        settings, summary, dropped = self.__getstate__()
        if summary is None:
            summary = settings.empty_summary()
        rows = summary.source()
        rows.dropped, rows.x_range = dropped, summary.window
        model = settings.model if settings.is_frozen else summary.model
        problem = Problem(rows, model, prior=settings.prior, rescale=settings.rescale)
        return Fit(problem, solve_reduced(problem, summary.triangle_for(model)))

    def save(self, path: Location) -> None:
        """Write a JSON file from which `load` resumes.

        Parameters
        ----------
        path : str or path-like
            An earlier file there is replaced only once the new one is complete.
        """
        from curvewise.streams.saving import save_stream

        save_stream(*self.__getstate__(), path)

    def __getstate__(self) -> tuple[Settings, Summary | None, int]:
        with self._lock:
            self._flush()
            return self._settings, self._summary, self._dropped

    def __setstate__(self, state: tuple[Settings, Summary | None, int]) -> None:
        self._settings, self._summary, self._dropped = state
        self._buffer = None if self._summary is None else RowBuffer(self._summary)
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        return f"<Stream of {self._settings.model!r}: {counted(self.n, 'row')}>"

    def _gather(self, x: Any, y: Any, sigma: Any) -> Rows:
        if not np.iterable(y) or isinstance(y, str):
            x, y = _as_block(x), read_column(y, "y").mapped(np.ravel)
        origin, like = self._settings.model.origin, None
        if (earlier := self._summary) is not None:
            like = earlier.tally.labels
            x = fitted_columns(x, like.x)
            if not can_change_origin(earlier.model, earlier.tally.columns):
                origin = earlier.tally.origin
        if origin is None and _is_missing_date(x):
            origin = np.datetime64(0, "us")
        usual = self._settings.sigma
        return gather(x, y, sigma, origin=origin, like=like, default_sigma=usual, allow_empty=True)

    def _add_block(self, rows: Rows) -> None:
        if rows.n:
            self._flush()
            self._append(self._summarise(rows))
        self._dropped += rows.dropped

    def _flush(self) -> None:
        if self._buffer:
            self._append(self._summarise(self._buffer.as_rows()))

    def _summarise(self, rows: Rows) -> Summary:
        settings = self._settings
        model = settings.first_bound(rows) if self._summary is None else self._summary.model
        if settings.forget == 1:
            return Summary.of(model, rows)
        ages = np.arange(rows.n)[::-1]
        return Summary.of(model, rows, np.power(settings.forget, ages))

    def _append(self, later: Summary) -> None:
        summary, forget = self._summary, self._settings.forget
        if summary is not None and forget != 1:
            summary = summary.faded(forget**later.tally.n)
        summary = later if summary is None else summary.merge(later)
        with np.errstate(all="ignore"):
            squares = summary.triangle.rss(np.ones(summary.model.size))
        if not np.isfinite(squares):
            raise InputError("These rows overflow float64. Use units that bring them nearer to 1.")
        summary = replace(summary, tally=summary.tally._replace(dropped=0))
        self._summary, self._buffer = summary, RowBuffer(summary)


def _as_block(row: Any) -> Any:
    """One row of x as a block of one row."""
    keys = list(row.index) if is_named_row(row) else column_keys(row)
    if keys is None:
        return read_column(row, "x").mapped(np.atleast_2d)
    cells = select(row, keys).items()
    return {key: read_column(cell, f"x column {key!r}").mapped(np.ravel) for key, cell in cells}


def _is_missing_date(x: Any) -> bool:
    """Such rows are left out, but offer no origin to count their dates from."""
    x = x.values if isinstance(x, Column) else x
    values = np.asarray(x) if getattr(getattr(x, "dtype", None), "kind", "") == "M" else None
    return values is not None and values.dtype.kind == "M" and bool(np.isnat(values).all())
