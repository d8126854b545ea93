"""`manifest.json`: what a result was made from, and the checksum of each of its files."""

import json
import platform
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from xxhash import xxh3_128_hexdigest

from confrun.errors import InputError
from confrun.store.digests import hash_file
from confrun.store.keys import FORMAT, plain

MANIFEST = "manifest.json"

_LIBRARIES = "confrun numpy scipy pandas scikit-learn nibabel nilearn optuna matplotlib dipy fslpy"


def write_manifest(folder: Path, **record: object) -> None:
    """Describe the files now in `folder`, after the entries of `record`."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    entries = {
        "tool": "confrun",
        "format": FORMAT,
        **record,
        "versions": _versions(),
        "outputs": {path.relative_to(folder).as_posix(): hash_file(path) for path in files},
    }
    manifest = json.loads(json.dumps(entries, default=plain))
    manifest["checksum"] = _checksum(manifest)
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")


def read_manifest(folder: Path) -> dict[str, Any] | None:
    """Return the manifest, or None if it is absent, damaged or not confrun's."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
        return None
    if not isinstance(manifest, dict) or manifest.get("tool") != "confrun":
        return None
    if isinstance(manifest.get("format"), int) and manifest["format"] > FORMAT:
        raise InputError(
            f"{folder}: a newer confrun wrote this result (format {manifest['format']}; this one "
            f"reads {FORMAT}). Upgrade confrun, or choose another `output`."
        )
    checksum = manifest.pop("checksum", None)
    return manifest if checksum == _checksum(manifest) else None


def _checksum(manifest: dict[str, Any]) -> str:
    """Unlike a key it ignores today's format, so that results of an earlier one still open."""
    return xxh3_128_hexdigest(json.dumps(manifest).encode())


@cache
def _versions() -> dict[str, str]:
    from importlib import metadata

    versions = {"python": platform.python_version()}
    for library in _LIBRARIES.split():
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions
