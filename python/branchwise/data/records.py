"""TFRecord files. A record is its length, that length's checksum, the payload, and the payload's checksum."""

from __future__ import annotations

import io
import os
import struct
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from branchwise.base import files
from branchwise.data import examples, extras
from branchwise.data.dataset import Dataset
from branchwise.data.extents import INFINITE, Extent

FilePath = str | os.PathLike[str]

_LENGTH = struct.Struct("<Q")
_CHECKSUM_BYTES = 4
_HEADER_BYTES = _LENGTH.size + _CHECKSUM_BYTES
_CHUNK_BYTES = 1 << 16
_WINDOW_BITS = {"ZLIB": zlib.MAX_WBITS, "GZIP": zlib.MAX_WBITS + 16}
_MAGIC = {"ZLIB": b"\x78", "GZIP": b"\x1f\x8b"}
_LARGEST_INFLATION = 1032  # The most that deflate can shrink anything.


def _checksum(data: bytes) -> bytes:
    crc: int = extras.load("google_crc32c").value(data)
    masked = ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
    return masked.to_bytes(_CHECKSUM_BYTES, "little")


def _checked_compression(compression_type: str | None) -> str | None:
    if compression_type not in (None, "", *_WINDOW_BITS):
        raise ValueError(f"compression_type must be None, 'GZIP' or 'ZLIB', not {compression_type!r}")
    return compression_type or None


class _Inflater(io.RawIOBase):
    """Decompresses a file piece by piece. It may be several streams, one after another."""

    def __init__(self, file: BinaryIO, window_bits: int) -> None:
        self._file = file
        self._window_bits = window_bits
        self._stream = zlib.decompressobj(window_bits)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            pending = self._stream.unused_data if self._stream.eof else self._stream.unconsumed_tail
            compressed = pending or self._file.read(_CHUNK_BYTES)
            if self._stream.eof:
                if not compressed:
                    return 0
                self._stream = zlib.decompressobj(self._window_bits)
            data = self._stream.decompress(compressed, len(buffer))
            if data:
                buffer[: len(data)] = data
                return len(data)
            if not compressed and not self._stream.eof:
                raise zlib.error("it is truncated")


class _Reader:
    """One pass over one file."""

    def __init__(self, path: Path, file: BinaryIO, compression: str | None) -> None:
        self._path = path
        self._file = file
        self._compression = compression
        self._stream = io.BufferedReader(_Inflater(file, _WINDOW_BITS[compression])) if compression else file
        self._limit = os.fstat(file.fileno()).st_size * (_LARGEST_INFLATION if compression else 1)
        self._offset = 0

    def _damage(self, problem: str) -> ValueError:
        where = f"byte offset {self._offset}{' of the decompressed data' if self._compression else ''}"
        message = f"{self._path}: the record at {where} {problem}"
        if self._offset == 0:
            self._file.seek(0)
            start = self._file.read(2)
            likely = next((name for name, magic in _MAGIC.items() if start.startswith(magic)), None)
            if likely != self._compression:
                message += f". If this is a TFRecord file, try compression_type={likely!r}"
        return ValueError(message)

    def _read(self, size: int) -> bytes:
        try:
            return self._stream.read(size)
        except zlib.error as error:
            raise self._damage(f"cannot be decompressed as {self._compression} ({error})") from None

    def _pieces(self, size: int) -> Iterator[bytes]:
        """Yield this many bytes. Memory is taken only for data that is really there."""
        while size:
            piece = self._read(min(size, _CHUNK_BYTES))
            if not piece:
                raise self._damage("is truncated")
            size -= len(piece)
            yield piece

    def _lengths(self) -> Iterator[int]:
        """Yield each payload's length. The caller moves past the payload and its checksum."""
        while header := self._read(_HEADER_BYTES):
            if len(header) < _HEADER_BYTES:
                raise self._damage("is truncated in its header")
            if _checksum(header[: _LENGTH.size]) != header[_LENGTH.size :]:
                raise self._damage("is corrupt: its length does not match its checksum")
            (length,) = _LENGTH.unpack_from(header)
            end = self._offset + _HEADER_BYTES + length + _CHECKSUM_BYTES
            if end > self._limit:
                raise self._damage(f"is truncated: its length, {length} bytes, is more than the file holds")
            yield length
            self._offset = end

    def payloads(self) -> Iterator[bytes]:
        for length in self._lengths():
            payload = b"".join(self._pieces(length))
            if _checksum(payload) != b"".join(self._pieces(_CHECKSUM_BYTES)):
                raise self._damage("is corrupt: its data does not match its checksum")
            yield payload

    def count(self) -> int:
        count = 0
        for length in self._lengths():
            if self._compression:
                for _ in self._pieces(length + _CHECKSUM_BYTES):
                    pass
            else:
                self._file.seek(length + _CHECKSUM_BYTES, os.SEEK_CUR)
            count += 1
        return count


class _RecordFile:
    """A file, and its count for as long as it does not change."""

    def __init__(self, path: FilePath, compression: str | None) -> None:
        self._path = Path(path).absolute()
        self._compression = compression
        self._counted: tuple[object, int] = (None, 0)
        if not self._path.is_file():
            raise FileNotFoundError(f"{path} is not a file")

    def __iter__(self) -> Iterator[bytes]:
        with self._path.open("rb") as file:
            yield from _Reader(self._path, file, self._compression).payloads()

    def count(self) -> int:
        with self._path.open("rb") as file:
            status = os.fstat(file.fileno())
            version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            if self._counted[0] != version:
                self._counted = (version, _Reader(self._path, file, self._compression).count())
        return self._counted[1]


class TFRecordDataset(Dataset):
    """The records of one file or several, as `bytes`. `compression_type` is `None`, `"GZIP"` or `"ZLIB"`.

    The count is read from the records' headers when it is first asked for. A damaged record is a `ValueError`
    that gives the file and the byte offset.
    """

    def __init__(self, paths: FilePath | Iterable[FilePath], compression_type: str | None = None) -> None:
        compression = _checked_compression(compression_type)
        listed = [paths] if isinstance(paths, (str, os.PathLike)) else paths
        files = [_RecordFile(path, compression) for path in listed]
        if not files:
            raise ValueError("TFRecordDataset was given no files")
        super().__init__(
            lambda: (record for file in files for record in file),
            lambda: Extent(sum(file.count() for file in files)),
        )


def _framed(element: object) -> bytes:
    if isinstance(element, Mapping):
        element = examples.serialize_example(element)
    if not isinstance(element, bytes):
        raise TypeError(
            f"a record is made from a dict of features or from bytes, not from a {type(element).__name__}. "
            "For features and a label, use `.map(lambda x, y: {**x, 'label': y})`."
        )
    length = _LENGTH.pack(len(element))
    return b"".join((length, _checksum(length), element, _checksum(element)))


def write_tfrecord(path: FilePath, dataset: Iterable[object], compression_type: str | None = None) -> int:
    """Write each dict as a `tf.train.Example`, or `bytes` as they are, and return how many there were.

    The file appears, or replaces the old one, only when it is complete.
    """
    compression = _checked_compression(compression_type)
    if isinstance(dataset, Dataset) and dataset.cardinality() == INFINITE:
        raise ValueError("cannot write an infinite dataset. Cut it short with `.take(n)`.")
    deflater = zlib.compressobj(wbits=_WINDOW_BITS[compression]) if compression else None
    count = 0
    with files.replacing(Path(path).resolve()) as partial, partial.open("wb") as file:
        for element in dataset:
            try:
                record = _framed(element)
            except (TypeError, ValueError) as error:
                error.add_note(f"This is element {count} of those for {path}.")
                raise
            file.write(deflater.compress(record) if deflater else record)
            count += 1
        if deflater:
            file.write(deflater.flush())
    return count
