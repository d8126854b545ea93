"""The output folder: results by name, each current only for the key that it was made with."""

import json
import shutil
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd

from confrun.errors import InputError, RunError
from confrun.store import checkpoints
from confrun.store.checkpoints import StoredCheckpoints
from confrun.store.digests import Digests
from confrun.store.files import explaining_full_disk
from confrun.store.manifests import (
    MANIFEST,
    has_other_methods,
    numerical_versions,
    read_manifest,
    release_of,
    write_manifest,
)
from confrun.store.methods import METHODS
from confrun.store.publishing import Slot
from confrun.tsv import read_table

PRIVATE = ".confrun"


@dataclass(frozen=True)
class StoredResult:
    """One stage's published files. Names are given without their extension."""

    folder: Path
    manifest: dict[str, Any] = field(repr=False, hash=False)

    @property
    def key(self) -> str:
        return self.manifest["key"]

    @property
    def release(self) -> str:
        """The version of confrun that made it."""
        return release_of(self.manifest)

    @property
    def has_other_methods(self) -> bool:
        """Whether that version computed anything differently from this one."""
        return has_other_methods(self.manifest)

    @property
    def files(self) -> list[str]:
        """The result's own files, relative to its folder, with their extensions."""
        return list(self.manifest["outputs"])

    def checksum(self, filename: str) -> str:
        return self.manifest["outputs"][filename]

    def table(self, name: str, text: Iterable[str] = ()) -> pd.DataFrame:
        return read_table(self.folder / f"{name}.tsv", text)

    def labelled(self, name: str) -> pd.DataFrame:
        """Read a table; in predictions of classes, labels such as `0` or `01` stay text.

        Beside them, the rows of a numeric target stay numbers.
        """
        table, columns = self.table(name), ["observed", "predicted"]
        classes = table.filter(like="probability").notna().any(axis=1)
        if not (name.endswith("predictions") and classes.any()):
            return table
        table = self.table(name, text=columns)
        if (
            "target" in table
            and not (classes := classes.groupby(table["target"]).transform("any")).all()
        ):
            numbers = table.loc[~classes, columns].astype(float)
            table[columns] = table[columns].astype(object).where(classes, numbers, axis=0)
        return table

    def array(self, name: str) -> np.ndarray:
        """Map the array, read-only, without loading it."""
        return np.load(self.folder / f"{name}.npy", mmap_mode="r")

    def json(self, name: str) -> Any:
        return json.loads((self.folder / f"{name}.json").read_bytes())


class Store:
    """Results under `root`, by names such as `match`, `fit/AM` or `.` for `root` itself.

    It can be sent to workers. One that is not `writable` leaves no trace of being read.
    """

    def __init__(self, root: Path, *, writable: bool = True) -> None:
        self.root = Path(root).absolute()
        self.writable = writable
        self._private = self.root / PRIVATE
        self._digests = Digests(self._private / "digests", writable)
        self.digest, self.known_digest = self._digests.digest, self._digests.known
        self.say: Callable[[str], None] = _silence
        """Tells the user of the run that holds the lock."""
        self._lost_lock = False

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"say": _silence}

    def current(self, name: str, key: str) -> StoredResult | None:
        """Return the result if it was made with `key` and is undamaged."""
        manifest = read_manifest(self.root / name)
        if manifest is None:
            self._slot(name).refuse_if_taken([MANIFEST])
        return self._if_whole(name, manifest) if manifest and manifest["key"] == key else None

    def open(self, name: str) -> StoredResult | None:
        """Return whatever is stored and undamaged, current or not."""
        manifest = read_manifest(self.root / name)
        return self._if_whole(name, manifest) if manifest else None

    def require(self, name: str) -> StoredResult:
        """Return a result that this run has just published or found current."""
        if result := self.open(name):
            return result
        raise RunError(
            f"{self.root / name}: something else changed this result while confrun was running. "
            "Run the same command again."
        )

    def names(self) -> list[str]:
        """List the results that this store has published and that still have a manifest."""
        names = (unquote(path.name) for path in (self._private / "results").glob("*"))
        return sorted(name for name in names if (self.root / name / MANIFEST).exists())

    def checkpoints(self, name: str) -> StoredCheckpoints:
        """Return a result's checkpoints.

        Those of models count only with the methods and libraries that made them, so a fit's
        manifest names the versions behind all of it.
        """
        read = name.startswith(("extract/", "derive/"))
        salt = "" if read else f"{METHODS['fit']} {METHODS['permute']} {numerical_versions()}"
        return StoredCheckpoints(self._private / "pieces" / _flat(name), salt, self.writable)

    def prune_checkpoints(self, analyses: Container[str]) -> None:
        """Once `analyses` are permuted, delete other analyses' checkpoints, and all large ones.

        People's rows stay, as do small checkpoints, for more draws or a changed analysis.
        """
        for folder in self._private.glob("pieces/*") if self.writable else ():
            kind, _, owner = unquote(folder.name).partition("/")
            if kind in ("extract", "derive", "lines"):
                continue
            size = sum(path.stat().st_size for path in folder.glob("*"))
            if size > checkpoints.LARGE_BYTES or (owner and owner.split("/")[0] not in analyses):
                shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def publish(
        self,
        name: str,
        key: str,
        *,
        settings: object = None,
        inputs: object = None,
        seed: int | None = None,
    ) -> Iterator[Path]:
        """Yield an empty folder whose files become the result if the block ends well."""
        if not self.writable:
            raise RuntimeError(f"{name} was published to a store that is open for reading.")
        slot = self._slot(name)
        slot.refuse_if_taken([MANIFEST])
        self._require_lock()
        try:
            draft = slot.new_draft()
            yield draft
            write_manifest(draft, name=name, key=key, settings=settings, inputs=inputs, seed=seed)
            self._share_copies(draft)
            slot.commit(draft)
        finally:
            self._require_lock()
            slot.settle(self.digest, self.say)

    @contextmanager
    def locked(self, say: Callable[[str], None] | None = None) -> Iterator["Store"]:
        """Hold the output for one run, after finishing what an interrupted run left."""
        self.say = say or _silence
        with explaining_full_disk(self.root), self._lock():
            for private in (self._private / "results").glob("*"):
                self._slot(unquote(private.name)).settle(self.digest, self.say)
            self._digests.compact()
            yield self

    @contextmanager
    def _lock(self) -> Iterator[None]:
        from filelock import Timeout

        from confrun.store.locking import acquire

        self._lost_lock = False
        try:
            with explaining_full_disk(self.root):
                self._private.mkdir(parents=True, exist_ok=True)
                lock = acquire(self._private, self.say, self._lose_lock)
        except Timeout:
            raise InputError(
                f"{self.root}: another confrun run is writing here. Wait until it ends, or choose "
                "another `output`."
            ) from None
        except OSError as error:
            raise InputError(
                f"{self.root}: results cannot be written here ({error.strerror}). Set `output` to "
                "a folder that you may write to."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def _share_copies(self, draft: Path) -> None:
        """Make each large file that another result has too a hard link, if the disk allows it."""
        outputs = (read_manifest(draft) or {})["outputs"].items()
        large = {
            checksum: draft / file
            for file, checksum in outputs
            if (draft / file).stat().st_size > checkpoints.LARGE_BYTES
        }
        for name in self.names() if large else ():
            for file, checksum in (
                (read_manifest(self.root / name) or {}).get("outputs", {}).items()
            ):
                with suppress(OSError):
                    if checksum in large and self.digest(self.root / name / file) == checksum:
                        (link := draft / "link.part").hardlink_to(self.root / name / file)
                        link.replace(large.pop(checksum))

    def _lose_lock(self) -> None:
        self._lost_lock = True

    def _require_lock(self) -> None:
        if self._lost_lock:
            raise RunError(
                f"{self.root}: this run could not renew its lock, and another may be writing "
                "here. Finished work is kept: run the same command again."
            )

    def _slot(self, name: str) -> Slot:
        return Slot(self.root, name, self._private / "results" / _flat(name))

    def _if_whole(self, name: str, manifest: dict[str, Any]) -> StoredResult | None:
        folder = self.root / name
        whole = all(
            (folder / file).is_file() and self.digest(folder / file) == checksum
            for file, checksum in manifest["outputs"].items()
        )
        return StoredResult(folder, manifest) if whole else None


def _flat(name: str) -> str:
    """Spell a result's name as the name of one folder."""
    return name.replace("%", "%25").replace("/", "%2F").replace(".", "%2E")


def _silence(text: str) -> None:
    """Drop a message that no one is there to read."""
