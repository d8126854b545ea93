"""The bytes of a user's file to text."""

from mmap import mmap

import numpy as np
from charset_normalizer import from_bytes

from confrun.errors import InputError

ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def decode(data: bytes, path: object, encodings: list[str] = ENCODINGS) -> str:
    """Return the text without its byte-order mark. Line ends stay as they are."""
    if data.isascii():  # the library takes longer to say so than a small file takes to read
        return data.decode()
    # Tables are not prose, so no sample is judged: the first encoding that fits every byte wins.
    found = from_bytes(
        data, steps=1, chunk_size=0, cp_isolation=encodings, preemptive_behaviour=False
    )
    if (best := found.best()) is None:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return str(best)


def as_utf8(data: bytes | mmap, path: object) -> bytes | mmap:
    """Return the same text in UTF-8, which ASCII is already."""
    is_ascii = np.frombuffer(data, np.uint8).max(initial=0) < 128
    return data if is_ascii else decode(bytes(data), path).encode()
