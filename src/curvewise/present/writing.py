"""Writes files whole or not at all, and never over a file of another kind."""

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
# How each kind of file that curvewise writes begins, once zero bytes are taken out.
_SIGNATURES = {
    "saved fit": rb'(?s)\W*\{.*"format": *"curvewise\.',
    "report": rb"(?s)<!DOCTYPE html>.*default-src 'none'; img-src data:",
    "table of scores": rb"[^\n]*\bPC\d+\r?\n",
    "figure": rb"(?s)\x89PNG|%PDF|%!PS|\xff\xd8\xff|II\*|MM\*|RIFF.{0,4}WEBP|<\?xml.{,300}<svg",
}
_HEAD_BYTES = 2**16


def as_path(path: Location) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"path must be the name of a file, not {path!r:.60}.")
    return Path(path).expanduser()


def require_kind(path: Path, kind: str | None) -> None:
    """Refuse a path that holds a file of another kind, such as the data that were fitted."""
    if path.is_file() and path.stat().st_size and not _is_stream(path) and _kind(path) != kind:
        raise InputError(
            f"{path} exists and is not a {kind or 'file of this kind'}, so it is not overwritten. "
            "Choose another name, or delete it first."
        )


def _kind(path: Path) -> str | None:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES).replace(b"\0", b"")
    return next((kind for kind, start in _SIGNATURES.items() if re.match(start, head)), None)


def _is_stream(path: Path) -> bool:
    is_special = path.exists() and not path.is_file()
    return is_special or bool(_DESCRIPTOR.fullmatch(os.path.abspath(path)))


@contextmanager
def replacing(path: Location) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` once the block has ended without an error.

    Until then whatever `path` held is untouched, so a kill or a full disk leaves it whole.
    """
    target = as_path(path)
    try:
        if _is_stream(target):
            # A pipe, a device or an open stream must not be replaced by a new file.
            with target.open("ab") as file:
                yield file
        else:
            with _temporary_beside(target.resolve()) as file:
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
def _temporary_beside(target: Path) -> Iterator[BinaryIO]:
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                target.open("ab").close()  # Renaming would override a protection from writing.
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        require_kind(target, _kind(draft))
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
