"""A sparse matrix times two vectors at once.

Entries are taken in one flat loop: rows of a few entries each would defeat branch prediction.
They are grouped by panels of rows, so that the sums stay in the cache and threads share none.
"""

from typing import Annotated, TypeAlias

import numpy as np
from numpy.typing import NDArray

from curvewise.kernels.arrays import Array, IntVector, Layout, OutIntVector, OutVector, Vector
from curvewise.kernels.compiling import FUSE, kernel
from curvewise.kernels.memory import prefetch

Indices: TypeAlias = Annotated[NDArray[np.uint32], Layout("uint32", 1)]
OutIndices: TypeAlias = Annotated[NDArray[np.uint32], Layout("uint32", 1, writable=True)]
# Element i of two vectors, as the two parts of a complex number: one cache miss fetches both.
Pairs: TypeAlias = Annotated[NDArray[np.complex128], Layout("complex128", 1)]
OutStrided: TypeAlias = Annotated[Array, Layout("float64", 1, order="A", writable=True)]

PANEL = 1 << 14
_AHEAD = 256


@kernel()
def find_panels(edges: OutIntVector, rows: Indices) -> bool:
    """Fill in where each panel's entries will begin, and say whether they are there already."""
    grouped, latest = True, 0
    for row in rows:
        panel = row // PANEL
        edges[panel + 1] += 1
        grouped, latest = grouped and panel >= latest, panel
    for panel in range(1, len(edges)):
        edges[panel] += edges[panel - 1]
    return grouped


@kernel()
def group_by_panel(
    new_rows: OutIndices,
    new_columns: OutIndices,
    new_values: OutVector,
    rows: Indices,
    columns: Indices,
    values: Vector,
    places: OutIntVector,
) -> None:
    """A counting sort. `places` starts as the panels' edges, and is used up."""
    for entry in range(len(rows)):
        panel = rows[entry] // PANEL
        place = np.uint64(places[panel])
        places[panel] += 1
        new_rows[place], new_columns[place] = rows[entry], columns[entry]
        new_values[place] = values[entry]


@kernel(FUSE)
def multiply_panels(
    first: OutStrided,
    second: OutStrided,
    rows: Indices,
    columns: Indices,
    values: Vector,
    edges: IntVector,
    pairs: Pairs,
    start: int,
    stop: int,
) -> None:
    """Write the part of the two products that lies in panels `start` to `stop`."""
    sums = np.zeros(min(PANEL, len(first)), np.complex128)
    last = np.uint64(len(values) - 1)
    for panel in range(start, stop):
        for entry in range(np.uint64(edges[panel]), np.uint64(edges[panel + 1])):
            prefetch(pairs, columns[min(entry + np.uint64(_AHEAD), last)])
            pair, value = pairs[columns[entry]], values[entry]
            sums[rows[entry] & np.uint64(PANEL - 1)] += complex(
                value * pair.real, value * pair.imag
            )
        top = np.uint64(panel * PANEL)
        for i in range(np.uint64(min(PANEL, len(first) - panel * PANEL))):
            first[top + i], second[top + i] = sums[i].real, sums[i].imag
            sums[i] = 0.0
