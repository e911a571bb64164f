"""Running a pass on Dask: a task for each block, and a tree of merges."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from curvewise.errors import InputError, import_extra

# How many results one task merges.
FAN_IN = 8
CONNECT_SECONDS = 10

_client: ContextVar[Any] = ContextVar("client", default=None)


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """A `distributed.Client` for a scheduler, whose workers then read the files that are fitted."""
    distributed = import_extra("distributed", "dask")
    try:
        # As the default, even a client that failed to connect would redirect all later Dask work.
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r}. Give one that is running, as "
            "tcp://HOST:PORT."
        ) from error
    token = _client.set(client)
    try:
        with client:
            yield client
    finally:
        _client.reset(token)


def connected_client() -> Any:
    """The client that `connect` made. Another's workers may not see this computer's files."""
    return _client.get()


def fold_tasks(tasks: list[Any], merge: Callable[[Any, Any], Any]) -> Any:
    """Compute delayed results on the current scheduler, and merge them there, in order."""
    from dask import delayed

    merge_all = delayed(functools.partial(functools.reduce, merge))
    while len(tasks) > 1:
        tasks = [merge_all(tasks[i : i + FAN_IN]) for i in range(0, len(tasks), FAN_IN)]
    return tasks[0].compute(scheduler=connected_client())
