"""The records in the files of a saved replay. docs/checkpoints.md describes their format."""

import io
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from asyncrl.version import FORMAT_VERSION

_FIELDS, _CHECKSUM = struct.Struct("<IIQIQI"), struct.Struct("<I")
_HEADER_BYTES = _FIELDS.size + _CHECKSUM.size


class Record(NamedTuple):
    """A rollout, or with no `steps` the priorities of a task's whole replay."""

    source: int
    """The worker that took the steps, or the task that has the priorities."""
    serial: int
    steps: int
    body: bytes

    def to_bytes(self) -> bytes:
        body = self.body
        fields = _FIELDS.pack(FORMAT_VERSION, *self[:3], len(body), zlib.crc32(body))
        return fields + _CHECKSUM.pack(zlib.crc32(fields)) + body


class Place(NamedTuple):
    path: Path
    offset: int
    size: int
    """With the header."""
    source: int
    serial: int
    steps: int
    checksum: int


def records_in(data: bytes) -> list[Record]:
    """Raises `ValueError` if any of them is damaged."""
    records = []
    for place in places_in(io.BytesIO(data), Path(), len(data)):
        body = data[place.offset + _HEADER_BYTES : place.offset + place.size]
        if zlib.crc32(body) != place.checksum:
            raise ValueError("a record does not match its checksum")
        records.append(Record(place.source, place.serial, place.steps, body))
    return records


def places_in(file: BinaryIO, path: Path, length: int) -> Iterator[Place]:
    """Reads only the headers. Raises `ValueError` where they stop making sense."""
    offset = 0
    while offset < length:
        file.seek(offset)
        fields, checksum = file.read(_FIELDS.size), file.read(_CHECKSUM.size)
        if len(fields) < _FIELDS.size or checksum != _CHECKSUM.pack(zlib.crc32(fields)):
            raise ValueError("a record's header does not match its checksum")
        version, source, serial, steps, size, checksum = _FIELDS.unpack(fields)
        if version > FORMAT_VERSION or offset + (size := size + _HEADER_BYTES) > length:
            raise ValueError("a record is cut short, or has a later format")
        yield Place(path, offset, size, source, serial, steps, checksum)
        offset += size
