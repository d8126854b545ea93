"""Finished parts of a stage's work, kept so that an interrupted run goes on from them."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from io import BufferedReader, BytesIO
from math import prod
from pathlib import Path
from typing import BinaryIO

import numpy as np
from xxhash import xxh3_128, xxh3_128_hexdigest

from confrun.backend import Checkpoints
from confrun.store.files import replacing

LARGE_BYTES = 5e7
"""From this size on, data are stored only once, and only while they are needed."""
_CHECKSUM_BYTES = 16
_BLOCK_BYTES = 2**20
_PREAMBLE_BYTES = 10
"""Of an `.npy`: its magic string, its version and the length of its header."""


@dataclass(frozen=True)
class StoredCheckpoints(Checkpoints):
    """Named arrays by key. Any number of workers may save and load at once.

    A file holds a checksum of its key and the rest, then the names and each array as `.npy`.
    """

    folder: Path
    salt: str = ""
    """Checkpoints that were saved with another are not found."""
    writable: bool = True

    def has(self, key: str) -> bool:
        """Say whether it is there and undamaged."""
        with suppress(FileNotFoundError), self._path(key).open("rb") as stream:
            return _is_whole(stream, key)
        return False

    def save(self, key: str, arrays: Mapping[str, np.ndarray]) -> None:
        """Store the arrays (numbers or text, never objects), all or none."""
        if not self.writable:
            return
        with replacing(self._path(key)) as stream:
            stream.seek(_CHECKSUM_BYTES)
            summing = _SummingWriter(stream, key)
            for array in (np.array(list(arrays), dtype=str), *arrays.values()):
                np.save(summing, array, allow_pickle=False)
            stream.seek(0)
            stream.write(summing.checksum.digest())

    def load(self, key: str) -> dict[str, np.ndarray] | None:
        """Return the arrays, or None if the checkpoint is absent or damaged."""
        with suppress(FileNotFoundError), self._path(key).open("rb") as stream:
            if _is_whole(stream, key):
                stream.seek(_CHECKSUM_BYTES)
                return {name: _read_array(stream) for name in _read_array(stream).tolist()}
        return None

    def keep_only(self, keys: Iterable[str]) -> None:
        """Delete every other checkpoint, and whatever a killed worker left half-written."""
        wanted = set(map(self._name, keys))
        for path in self.folder.glob("*") if self.writable else ():
            if path.name not in wanted and path.suffix in (".piece", ".part"):
                path.unlink(missing_ok=True)

    def _path(self, key: str) -> Path:
        return self.folder / self._name(key)

    def _name(self, key: str) -> str:
        return f"{xxh3_128_hexdigest((self.salt + key).encode())}.piece"


class _SummingWriter:
    def __init__(self, stream: BinaryIO, key: str) -> None:
        self._stream = stream
        self.checksum = xxh3_128(key.encode())

    def write(self, block: bytes) -> int:
        self.checksum.update(block)
        return self._stream.write(block)


def _read_array(stream: BufferedReader) -> np.ndarray:
    """As `np.load`, but equal headers are parsed once. That is most of a small array's time."""
    start = stream.read(_PREAMBLE_BYTES)
    shape, fortran, dtype = _header(start + stream.read(int.from_bytes(start[-2:], "little")))
    content = np.empty(prod(shape) * dtype.itemsize, np.uint8)
    stream.readinto(content.data)
    return np.ndarray(shape, dtype, content, order="F" if fortran else "C")


@lru_cache(maxsize=64)
def _header(content: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    return np.lib.format.read_array_header_1_0(BytesIO(content[np.lib.format.MAGIC_LEN :]))


def _is_whole(stream: BinaryIO, key: str) -> bool:
    expected, checksum = stream.read(_CHECKSUM_BYTES), xxh3_128(key.encode())
    while block := stream.read(_BLOCK_BYTES):
        checksum.update(block)
    return checksum.digest() == expected
