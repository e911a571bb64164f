"""Writes files whole or not at all."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from curvewise.errors import InputError

Location = str | os.PathLike[str]

# Links to whatever is open, which may be an ordinary file that a shell is appending to.
_DESCRIPTOR = re.compile(r"/dev/std(out|err)|/(dev|proc/[\w-]+)/fd/\d+")


def as_path(path: Location) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"path must be the name of a file, not {path!r:.60}.")
    return Path(path).expanduser()


@contextmanager
def replacing(path: Location) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` once the block has ended without an error.

    Until then whatever `path` held is untouched, so a kill or a full disk leaves it whole.
    """
    target = as_path(path)
    try:
        is_special = target.exists() and not target.is_file()
        if is_special or _DESCRIPTOR.fullmatch(os.path.abspath(target)):
            # A pipe, a device or an open stream must not be replaced by a new file.
            with target.open("ab") as file:
                yield file
        else:
            with _draft_of(target.resolve()) as file:
                yield file
    except OSError as error:
        raise InputError(
            f"Cannot write {target}: {error.strerror or error}. Choose another place or make room."
        ) from error


def write_text(path: Location, text: str) -> None:
    """`replacing`, for text in UTF-8."""
    with replacing(path) as file:
        file.write(text.encode())


@contextmanager
def _draft_of(target: Path) -> Iterator[BinaryIO]:
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                target.open("ab").close()  # Renaming would override a protection from writing.
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
