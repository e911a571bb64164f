"""The envelope of a saved file: its format, version and checksum, and the text on disk."""

import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Any

from curvewise.errors import InputError
from curvewise.present.writing import Location, as_path, write_text
from curvewise.saving.fields import (
    Fields,
    Record,
    UnknownKindError,
    find_python_code,
    plain,
)
from curvewise.version import __version__

VERSION = 1
MAX_BYTES = 256 << 20
_TOO_LARGE = f"larger than the limit of {MAX_BYTES >> 20} MiB"


def as_document(format_name: str, body: Record) -> Record:
    """The whole document, as strict JSON data."""
    document = {"format": format_name, "version": VERSION, "written_by": __version__} | plain(body)
    return document | {"checksum": _checksum(document)}


def as_text(document: Record) -> str:
    """JSON with one field a line."""
    lines = (f'  "{key}": {json.dumps(value, allow_nan=False)}' for key, value in document.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def write_document(document: Record, path: Location) -> None:
    """Refuses whatever `read_document` could not open again."""
    if code := find_python_code(document):
        raise InputError(
            f"{code:.80} cannot be saved: only Python code can rebuild it, and loading runs none. "
            "Write the model as a formula, or keep the numbers of to_dict(), or use pickle."
        )
    if len(text := as_text(document)) > MAX_BYTES:
        raise InputError(f"The file would be {_TOO_LARGE}. Use fewer parameters, or pickle.")
    write_text(path, text)


def read_document(path: Location, readers: Mapping[str, Callable[[Fields], Any]]) -> Any:
    """What the reader of the file's format makes of it."""
    document = _parse(path)
    if not isinstance(name := document.get("format"), str) or name not in readers:
        raise _not_ours(path)
    try:
        fields = Fields(document)
        if (version := fields.whole("version", 1)) > VERSION:
            raise UnknownKindError(
                f"it has format version {version}, and is newer than this release, which reads "
                f"up to version {VERSION}. Upgrade curvewise."
            )
        content = {key: value for key, value in document.items() if key != "checksum"}
        if "checksum" in document and document["checksum"] != _checksum(content):
            raise InputError("Its content does not match its checksum.")
        return readers[name](fields)
    except UnknownKindError as error:
        raise InputError(f"Cannot load {path}: {error}") from None
    except InputError as error:
        raise _damaged(path, str(error)) from None
    except RecursionError:
        raise _damaged(path, "It is nested too deeply.") from None


def _parse(path: Location) -> Record:
    source = as_path(path)
    try:
        with source.open("rb") as file:
            too_large = source.stat().st_size > MAX_BYTES
            content = b"" if too_large else file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if too_large or len(content) > MAX_BYTES:
        raise InputError(f"{path} is {_TOO_LARGE} for a saved fit. Pass a file that save wrote.")
    # A shell that redirects the command's output may write it as UTF-16.
    if not content[:4096].lstrip(b"\xef\xbb\xbf\xfe\xff\0 \t\r\n").startswith(b"{"):
        raise _not_ours(path)
    try:
        return json.loads(content, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        raise _damaged(path, f"It is not whole, valid JSON ({error!s:.100}).") from None


def _refuse_constant(token: str) -> None:
    raise ValueError(f"it holds {token}")


def _checksum(document: Record) -> str:
    """Neither white space nor the order of fields affects it."""
    canonical = json.dumps(document, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()


def _not_ours(path: Location) -> InputError:
    return InputError(f"{path} is not a saved fit or stream. Pass a file that save wrote.")


def _damaged(path: Location, cause: str) -> InputError:
    return InputError(f"{path} is damaged. {cause} Restore a copy, or fit and save again.")
