"""Each person's saved row, without a second copy of what the published matrix holds.

The rows let a study gain or lose people without reading everyone's images again.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from confrun.store import checkpoints
from confrun.store.checkpoints import StoredCheckpoints
from confrun.store.results import StoredResult

_INDEX = "rows in the matrix"


def thin_rows(
    saved: StoredCheckpoints, result: StoredResult, ids: Sequence[str], keys: Mapping[str, str]
) -> None:
    """Keep the rows with these `keys`, by person, less the values that a large `result` has.

    `ids` are the people of its matrix.
    """
    matrix, kept = result.array("values"), set(keys.values())
    if matrix.nbytes > checkpoints.LARGE_BYTES:
        ordered, checksum = [keys[person] for person in ids], result.checksum("values.npy")
        saved.save(_INDEX, {"keys": np.array(ordered), "matrix": np.array(checksum)})
        kept.add(_INDEX)
        for key, values in zip(ordered, matrix, strict=True):
            row = saved.load(key) or {}
            if held := [name for name, array in row.items() if _is_same(array, values)]:
                rest = {name: array for name, array in row.items() if name not in held}
                saved.save(key + checksum, rest | {_INDEX: np.array(held)})
                kept.discard(key)
                kept.add(key + checksum)
    saved.keep_only(kept)


def restore_rows(saved: StoredCheckpoints, result: StoredResult | None) -> None:
    """Undo `thin_rows`, if the stored `result` still has the matrix that they were taken from."""
    index = saved.load(_INDEX)
    if not (index and result and index["matrix"] == (checksum := result.checksum("values.npy"))):
        return
    for key, values in zip(index["keys"].tolist(), result.array("values"), strict=True):
        if row := saved.load(key + checksum):
            held = row.pop(_INDEX).tolist()
            saved.save(key, row | dict.fromkeys(held, values))


def _is_same(left: np.ndarray, right: np.ndarray) -> bool:
    alike = left.shape == right.shape and left.dtype == right.dtype
    return alike and left.tobytes() == right.tobytes()
