"""The rows of files that are too large to hold, read again for every pass."""

import functools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from curvewise.data.columns import as_errors
from curvewise.data.source import Labels, Part
from curvewise.data.tables import Scan
from curvewise.data.tables.files import Counts
from curvewise.errors import InputError
from curvewise.kernels.threads import map_items
from curvewise.present.progress import progress
from curvewise.streams.blocks import Block, BlockSource, merge_optional
from curvewise.streams.cluster import connected_client, fold_tasks

# The bytes of a file that one task on a cluster reads.
PART_BYTES = 2**26


class FileSource(BlockSource):
    """`named` gives the column for each argument of `gather` but x, which has `x_names`."""

    def __init__(
        self, scan: Scan, x_names: list[str], named: dict[str, str], constants: dict[str, Any]
    ) -> None:
        scan.check_errors(named.get("sigma"), named["y"])
        scan.check_errors(named.get("sigma_x"), x_names[0])
        self._scan, self._passes = scan, 0
        self._x = [scan.index(name) for name in x_names]
        self._named = {argument: scan.index(name) for argument, name in named.items()}
        x_unit, y_unit = scan.units[self._x[0]], scan.units[self._named["y"]]
        if "sigma" in constants:
            constants["sigma"] = as_errors(constants["sigma"], "sigma", y_unit)
        # Dates have no unit in the header, and `gather` converts their errors to days.
        if "sigma_x" in constants and x_unit:
            constants["sigma_x"] = as_errors(constants["sigma_x"], "sigma_x", x_unit)
        self._blocks = partial(_blocks, self._x, self._named, constants)

    def fold_blocks(
        self, work: Callable[[Block], Part], merge: Callable[[Part, Part], Part]
    ) -> Part:
        if self._passes:
            self._scan.require_unchanged()
        self._passes += 1
        fold = self._fold_here if connected_client() is None else self._fold_on_cluster
        found = fold(work, merge)
        if found is None:
            raise InputError(f"{self._scan.name} has no rows of numbers.")
        self.skipped = self._scan.ignored
        return found

    def likely_origin(self) -> np.datetime64 | None:
        """The earliest date of the first block, which is right for a file in time order."""
        for block, _ in self._blocks(self._scan):
            if not any(column.dtype.kind == "M" for column in block.columns["x"].values()):
                break
            if (earliest := block.earliest()) is not None:
                return earliest
        return None

    def labelled(self, labels: Labels) -> Labels:
        names, units, y = self._scan.names, self._scan.units, self._named["y"]
        x_units = tuple(units[i] for i in self._x)
        return Labels(labels.x, names[y], x_units * any(x_units), units[y])

    def _fold_here(
        self, work: Callable[[Block], Part], merge: Callable[[Part, Part], Part]
    ) -> Part | None:
        label = self._scan.name + f", pass {self._passes}" * (self._passes > 1)
        merged: Part | None = None
        with progress(label, self._scan.size) as report:
            for part, done in map_items(lambda b: (work(b[0]), b[1]), self._blocks(self._scan)):
                merged = merge_optional(merge, merged, part)
                report(done)
        return merged

    def _fold_on_cluster(
        self, work: Callable[[Block], Part], merge: Callable[[Part, Part], Part]
    ) -> Part | None:
        from dask import delayed

        scan = delayed(self._scan, traverse=False)
        task = delayed(partial(_fold_part, self._blocks, work, merge))
        tasks = [task(scan, *part) for part in self._scan.parts(PART_BYTES)]
        merged, *counts = fold_tasks(tasks, partial(_merge_parts, merge))
        self._scan.counts = Counts(*counts)
        return merged


def _blocks(
    x: list[int], named: dict[str, int], constants: dict[str, Any], scan: Scan
) -> Iterator[tuple[Block, int]]:
    """Each block, and the bytes read so far."""
    numeric = {argument: i for argument, i in named.items() if argument != "groups"}
    text = {argument: i for argument, i in named.items() if argument == "groups"}
    for block in scan.blocks([*x, *numeric.values()], list(text.values())):
        columns: dict[str, Any] = dict(zip([*numeric, *text], block.columns[len(x) :], strict=True))
        columns["x"] = {scan.names[i]: block.columns[k] for k, i in enumerate(x)}
        yield Block(columns, constants, block.where), block.bytes_done


def _fold_part(
    blocks: Callable[[Scan], Iterator[tuple[Block, int]]],
    work: Callable[[Block], Part],
    merge: Callable[[Part, Part], Part],
    scan: Scan,
    *part: int,
) -> tuple[Part | None, int, int, int]:
    scan = scan.part(*part)
    results = (work(block) for block, _ in blocks(scan))
    merged = functools.reduce(partial(merge_optional, merge), results, None)
    return merged, *(scan.counts or (0, 0, 0))


def _merge_parts(merge: Callable[[Part, Part], Part], first: Any, second: Any) -> Any:
    return merge_optional(merge, first[0], second[0]), *np.add(first[1:], second[1:]).tolist()
