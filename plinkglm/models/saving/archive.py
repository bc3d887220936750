"""The file: a zip of one JSON document and the NumPy arrays that it refers to.

A *state* is a tree of dicts, lists, text, numbers and arrays. Nothing here knows what it means.
"""

from __future__ import annotations

import errno
import io
import json
import math
import os
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

from plinkglm._version import __version__
from plinkglm.arrays import Array
from plinkglm.exceptions import InputError

State: TypeAlias = dict[str, Any]
File: TypeAlias = str | os.PathLike[str] | IO[bytes]

#: Raise it whenever an older release would misread a new file, and keep reading the old ones.
VERSION = 1
_DOCUMENT = "plinkglm.json"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError, OSError)


def stamped(state: State) -> State:
    """Put the format's name and version at the head of a state."""
    return {"format": "plinkglm", "version": VERSION, "written_by": __version__, **state}


def check_version(state: Any, name: str) -> None:
    """Refuse a state that is not ours, or that a later release wrote."""
    ours = isinstance(state, dict) and state.get("format") == "plinkglm"
    if not (ours and isinstance(state.get("version"), int)):
        raise _foreign(name)
    if state["version"] > VERSION:
        raise InputError(
            f"{name} has format version {state['version']}, from plinkglm "
            f"{state.get('written_by')}, but plinkglm {__version__} reads versions up to "
            f"{VERSION}. Upgrade plinkglm."
        )


def describe(file: Any) -> str:
    """Name a file for a message."""
    name = file if isinstance(file, str | os.PathLike) else getattr(file, "name", None)
    return repr(os.fspath(name)) if isinstance(name, str | os.PathLike) else "The file"


def write(state: State, file: File) -> None:
    """Write a state to a path, atomically, or to an open binary file."""
    arrays: dict[str, Array] = {}
    text = json.dumps(_detach(state, arrays), allow_nan=False, separators=(",", ":"))
    with _writing(file) as stream, zipfile.ZipFile(stream, "w") as archive:
        # A bare ZipInfo has a fixed date, so the same state always gives the same bytes.
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text, zipfile.ZIP_DEFLATED, 1)
        for name, array in arrays.items():
            entry = zipfile.ZipInfo(name)
            # Stacks of symmetric matrices shrink by half; other numbers would only take long.
            shrinks = array.ndim > 2 and array.size < 2**14
            entry.compress_type = zipfile.ZIP_DEFLATED if shrinks else zipfile.ZIP_STORED
            entry.file_size = array.nbytes  # It decides whether 64-bit sizes are needed.
            with archive.open(entry, "w") as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read(file: File) -> State:
    """Read a state back, or say what is wrong with the file."""
    name = describe(file)
    with _reading(file) as stream:
        start = stream.tell()
        head = stream.read(4)
        stream.seek(start)
        if head[:1] == b"\x80":
            raise InputError(
                f"{name} is a pickle, and load() reads only what save() writes. If you trust it, "
                "open it with pickle.load or joblib.load."
            )
        if not b"PK\x03\x04".startswith(head):
            raise _foreign(name)
        try:
            with zipfile.ZipFile(stream) as archive:
                if _DOCUMENT not in archive.namelist():
                    raise _foreign(name)
                document = json.loads(archive.read(_DOCUMENT))
                check_version(document, name)
                return _attach(document, archive)
        except InputError:
            raise
        except _DAMAGE as error:
            raise damaged(name, error) from error


def damaged(name: str, error: Exception) -> InputError:
    """Describe a file that begins like ours, but cannot be read."""
    return InputError(
        f"{name} is truncated or damaged ({type(error).__name__}: {error}). Copy it again from "
        "its source, or save the fit again."
    )


def _foreign(name: str) -> InputError:
    return InputError(f"{name} was not written by plinkglm. Pass a file that save() wrote.")


def _detach(value: Any, arrays: dict[str, Array]) -> Any:
    """Replace what JSON lacks by references, and collect the arrays."""
    match value:
        case str():
            return value
        case dict():
            return {key: _detach(item, arrays) for key, item in value.items()}
        case list() | tuple():
            return [_detach(item, arrays) for item in value]
        case np.ndarray():
            arrays[name := f"arrays/{len(arrays)}.npy"] = value
            return {"$array": name}
        case np.generic():
            return _detach(value.item(), arrays)
        case float() if not math.isfinite(value):
            return {"$float": str(value)}
    return value


def _attach(value: Any, archive: zipfile.ZipFile) -> Any:
    """Invert `_detach`."""
    if isinstance(value, list):
        return [_attach(item, archive) for item in value]
    if not isinstance(value, dict):
        return value
    if "$float" in value:
        return float(value["$float"])
    if "$array" in value:
        with archive.open(value["$array"]) as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
            member.read()  # The checksum is compared at the end of the member.
        return array
    return {key: _attach(item, archive) for key, item in value.items()}


def _binary(file: Any, method: str, mode: str) -> IO[bytes]:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise InputError(
            f"Pass a path or a file opened with mode {mode!r}, not a {type(file).__name__}."
        )
    return file


@contextmanager
def _reading(file: File) -> Iterator[IO[bytes]]:
    if isinstance(file, str | os.PathLike):
        with Path(file).expanduser().open("rb") as opened, _reading(opened) as stream:
            yield stream
    else:
        stream = _binary(file, "read", "rb")
        yield stream if stream.seekable() else io.BytesIO(stream.read())


@contextmanager
def _writing(file: File) -> Iterator[IO[bytes]]:
    """Yield a stream whose content takes the place of a path only once it is complete."""
    if not isinstance(file, str | os.PathLike):
        yield _binary(file, "write", "wb")
        return
    path = Path(file).expanduser()
    if path.exists() and not path.is_file():  # A pipe or a device must not be replaced.
        with path.open("wb") as stream:
            yield stream
        return
    path = path.resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "No such folder", str(path.parent))
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "The file is read-only", str(path))
    # Unlike a file from tempfile, this one gets the permissions that the umask allows.
    draft = path.with_name(f".plinkglm-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as stream:
            if path.exists():
                shutil.copymode(path, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
