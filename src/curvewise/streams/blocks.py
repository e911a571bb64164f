"""Rows that lie in blocks, in files or on workers, and are read again for every pass.

The functions that run on a block are module-level ones, so that they can be pickled for workers.
"""

import functools
from bisect import bisect_right
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from curvewise.data.columns import as_array
from curvewise.data.gathering import gather
from curvewise.data.rows import Rows
from curvewise.data.source import Labels, Part, Source
from curvewise.errors import InputError
from curvewise.models.basis import Basis
from curvewise.regression.merging.conversion import Reduced
from curvewise.regression.merging.summary import Summary
from curvewise.regression.merging.tally import Tally
from curvewise.streams.sampling import Sample

# What cannot be done block by block may load this many bytes of numbers.
MAX_LOADED_BYTES = 2**31
# A search for starting values needs many rows. Binding a basis needs next to none.
_SEARCH_SAMPLE, _BINDING_SAMPLE = 2**16, 16


class Block(NamedTuple):
    """Unchecked columns, by the arguments of `gather`, and the words for a row's position.

    x is an array, or a dict of named columns. `constants` are the arguments that all rows share.
    """

    columns: dict[str, Any]
    constants: dict[str, Any]
    place: Callable[[int], str]

    def gathered(self, origin: np.datetime64 | None) -> Rows:
        arguments = self.columns | self.constants
        return gather(**arguments, origin=origin, place=self.place, allow_empty=True)

    def earliest(self) -> np.datetime64 | None:
        x = self.columns["x"]
        arrays = [as_array(part, "x") for part in (x.values() if isinstance(x, dict) else [x])]
        dates = [array[~np.isnat(array)] for array in arrays if array.dtype.kind == "M"]
        return min((part.min().astype("M8[us]") for part in dates if part.size), default=None)


class BlockSource(Source):
    """A subclass says how to go through its blocks. Call `survey` or `load` before all else."""

    can_revisit = True
    _summary: Summary | None = None
    _sample: Sample

    def fold_blocks(
        self, work: Callable[[Block], Part], merge: Callable[[Part, Part], Part]
    ) -> Part:
        """One pass over one or more blocks, whose results are merged in order."""
        raise NotImplementedError

    def likely_origin(self) -> np.datetime64 | None:
        """None unless x holds dates. A wrong guess at the earliest costs one more pass."""
        raise NotImplementedError

    def labelled(self, labels: Labels) -> Labels:
        """The labels that the blocks gave, with the names and units that they lack."""
        raise NotImplementedError

    def survey(self, model: Any, origin: np.datetime64 | None) -> None:
        """The first pass: counts, ranges, a sample, and the triangle of a basis if it can."""
        basis = model if isinstance(model, Basis) and not model.needs_range else None
        count = _BINDING_SAMPLE if isinstance(model, Basis) else _SEARCH_SAMPLE
        guess = self.likely_origin() if origin is None else origin
        found = self.fold_blocks(partial(_Survey.of, basis, count, guess), _Survey.merge)
        if origin is None and found.earliest not in (None, guess):
            self.survey(model, found.earliest)
            return
        if found.known is None or found.sample is None:
            raise InputError("There are no rows to fit: every row lacks a value.")
        tally = found.known
        if isinstance(tally, Summary):
            self._summary, tally = tally, tally.tally
        vars(self).update(tally._asdict(), dropped=found.dropped)
        self.labels, self._sample = self.labelled(tally.labels), found.sample

    def reduced(self, model: Any) -> Reduced | None:
        """The triangle of a bound basis, which the survey may have made already."""
        if not isinstance(model, Basis):
            return None
        summary = self._summary
        if summary is None or not summary.fits(model):
            summary = self._fold_rows(partial(Summary.of, model), Summary.merge)
        return summary.triangle_for(model)

    def fold(
        self, work: Callable[[Rows], Part], merge: Callable[[Part, Part], Part], step: int
    ) -> Part:
        return self._fold_rows(partial(_in_steps, work, merge, step, self._shared()), merge)

    def sample(self, count: int) -> Rows:
        if len(self._sample.keys) < min(count, self.n):
            self._sample = self._fold_rows(partial(Sample.of, count), Sample.merge)
        return self._sample.rows(count).replace(**self._shared())

    def held(self) -> Rows:
        return self._loaded

    @functools.cached_property
    def _loaded(self) -> Rows:
        _require_room(8 * self.n * (self.columns + 1 + self.sigma_per_row))
        return self.load(self.origin)

    def load(self, origin: np.datetime64 | None) -> Rows:
        """All the rows in memory."""
        blocks = self.fold_blocks(_Load.of, _Load.merge).blocks
        ends = list(accumulate(len(block.columns["y"]) for block in blocks))
        places = [block.place for block in blocks]

        def place(row: int) -> str:
            index = bisect_right(ends, row)
            return places[index](row - (ends[index - 1] if index else 0))

        columns = _joined([block.columns for block in blocks])
        rows = gather(**columns, **blocks[0].constants, origin=origin, place=place)
        rows.labels, rows.borrowed, rows.skipped = self.labelled(rows.labels), (), self.skipped
        return rows

    def _fold_rows(self, work: Callable[[Rows], Part], merge: Callable[[Part, Part], Part]) -> Part:
        count, result = self.fold_blocks(
            partial(_on_rows, work, self.origin), partial(_merge_counted, merge)
        )
        if count != self.n:
            raise InputError(
                f"The data had {self.n:,} rows and now have {count:,}. They must stay the same "
                "while they are fitted: fit a copy."
            )
        return result

    def _shared(self) -> dict[str, Any]:
        return {"x_range": self.x_range, "y_range": self.y_range, "labels": self.labels}


class _Survey(NamedTuple):
    known: Summary | Tally | None
    sample: Sample | None
    dropped: int
    earliest: np.datetime64 | None

    @classmethod
    def of(
        cls, basis: Basis | None, count: int, origin: np.datetime64 | None, block: Block
    ) -> "_Survey":
        rows = block.gathered(origin)
        earliest = None if rows.origin is None else block.earliest()
        if not rows.n:
            return cls(None, None, rows.dropped, earliest)
        known = Tally.of(rows) if basis is None else Summary.of(basis, rows)
        return cls(known, Sample.of(count, rows), rows.dropped, earliest)

    def merge(self, other: "_Survey") -> "_Survey":
        return _Survey(
            merge_optional(lambda first, second: first.merge(second), self.known, other.known),
            merge_optional(Sample.merge, self.sample, other.sample),
            self.dropped + other.dropped,
            merge_optional(min, self.earliest, other.earliest),
        )


class _Load(NamedTuple):
    blocks: list[Block]
    size: int

    @classmethod
    def of(cls, block: Block) -> "_Load":
        x = block.columns["x"]
        width = len(block.columns) - 1 + (len(x) if isinstance(x, dict) else np.prod(x.shape[1:]))
        return cls([block], int(8 * width * len(block.columns["y"])))

    def merge(self, other: "_Load") -> "_Load":
        _require_room(self.size + other.size)
        return _Load(self.blocks + other.blocks, self.size + other.size)


def _require_room(size: int) -> None:
    if size > MAX_LOADED_BYTES:
        raise InputError(
            "This needs all the rows in memory, and they take over 2 GB. Block by block, a basis "
            "or a formula can be fitted with normal noise, and without groups or sigma_x. If "
            "there is room, load the columns yourself and pass them as arrays."
        )


def _joined(parts: list[Any]) -> Any:
    if isinstance(parts[0], dict):
        return {name: _joined([part[name] for part in parts]) for name in parts[0]}
    return np.ma.concatenate(parts) if np.ma.isMaskedArray(parts[0]) else np.concatenate(parts)


def merge_optional(merge: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    """Merge two results. None stands for that of no rows."""
    return second if first is None else first if second is None else merge(first, second)


def _on_rows(
    work: Callable[[Rows], Any], origin: np.datetime64 | None, block: Block
) -> tuple[int, Any]:
    rows = block.gathered(origin)
    return rows.n, work(rows) if rows.n else None


def _merge_counted(
    merge: Callable[[Any, Any], Any], first: tuple[int, Any], second: tuple[int, Any]
) -> tuple[int, Any]:
    return first[0] + second[0], merge_optional(merge, first[1], second[1])


def _in_steps(
    work: Callable[[Rows], Part],
    merge: Callable[[Part, Part], Part],
    step: int,
    shared: dict[str, Any],
    rows: Rows,
) -> Part:
    return rows.replace(**shared).fold(work, merge, step)
