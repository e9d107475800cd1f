"""Replacing a file so that a reader, or a crash, sees the old one or the new one, whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def remove_leftovers(path: Path) -> None:
    """Remove the unfinished versions of `path` that killed writers have left."""
    for partial in path.parent.glob(f".{path.name}.*.partial"):
        partial.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path, like: Path | None = None) -> Iterator[Path]:
    """A file to write, which takes the place of `path` if the block ends without an error.

    It keeps the permissions of the file that it replaces. A new file gets those of `like`.
    """
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    original = next((x for x in (path, like) if x and os.path.isfile(x)), None)  # noqa: PTH113
    try:
        if original is not None:
            partial.touch(0o600)
        yield partial
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        if original is not None:
            copy_permissions(original, partial)
        partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def write_atomically(path: Path, data: bytes, like: Path | None = None) -> None:
    with replacing(path, like) as partial:
        partial.write_bytes(data)


def copy_atomically(source: Path, path: Path) -> None:
    write_atomically(path, source.read_bytes(), like=source)


def copy_permissions(source: Path, path: Path) -> None:
    """Copy the mode, the group and any access control list, as far as the file system has them."""
    with suppress(OSError):
        os.chown(path, -1, source.stat().st_gid)
    with suppress(OSError):
        shutil.copystat(source, path)
        os.utime(path)


def append_whole(path: Path, data: bytes) -> None:
    """If the disk fills up, the file stays as it was."""
    with path.open("ab", buffering=0) as file:
        length = file.tell()
        try:
            while data:
                data = data[file.write(data) :]
        except OSError:
            file.truncate(length)
            raise
