"""Features and columns from people's files, in the store: their keys, and what is current."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd
from pydantic import BaseModel, ValidationError

from confrun.config.entries import Derive
from confrun.config.features import ConnectivityFeatures, DiffusionFeatures, Timed
from confrun.errors import some
from confrun.extraction.sources import Source, digests, run_paths, sidecar_of
from confrun.io.images.files import is_image
from confrun.keys import fingerprint
from confrun.pipeline.feature_set import FeatureSet, publish_matrix
from confrun.store.manifests import read_manifest
from confrun.store.methods import METHODS, method_key
from confrun.store.results import Store, StoredResult
from confrun.store.rows import restore_rows, thin_rows

if TYPE_CHECKING:
    from confrun.extraction.people import PersonRead
    from confrun.extraction.readers import Reader

Contents = Mapping[str, list[str | None]]
"""The digests of each person's files."""
_ANALYZE = re.compile(r"\.(img|hdr)(\.gz)?$")


@dataclass(frozen=True)
class StoredSource(Source):
    """A source with the store of its results. Imaging libraries load only if files are read."""

    store: Store

    def current(self, contents: Contents | None = None) -> dict[str, StoredResult | None]:
        """The current results by name; without `contents`, no person's file is read for this."""
        if contents is None:
            contents = {}
            for person, files in self.located.files.items():
                contents[person] = digests(files, self.store.known_digest)
                if None in contents[person]:
                    return dict.fromkeys(self.entries)
        keys = {name: self._key(self._as_stored(name), contents) for name in self.entries}
        return {name: self.store.current(self.result_name(name), keys[name]) for name in keys}

    def up_to_date(self) -> dict[str, StoredResult]:
        """Read whoever is not saved yet, then publish the entries that are not current."""
        results = {name: result for name, result in self.current().items() if result}
        if len(results) == len(self.entries):
            return results
        from confrun.extraction.file_features import feature_matrices

        for stored in map(self.result_name, self.entries):
            restore_rows(self.store.checkpoints(stored), self.store.open(stored))
        reader, outcomes = self._read()
        contents = {person: outcome.contents for person, outcome in outcomes.items()}
        current, inputs = self.current(contents), self.inputs(contents)
        for name, matrix in feature_matrices(self, reader, outcomes).items():
            entry, stored = self.entries[name], self.result_name(name)
            results[name] = current[name] or publish_matrix(
                self.store, matrix, stored, self._key(entry, contents), entry, inputs
            )
            keys = {person: each.keys[name] for person, each in outcomes.items() if not each.fault}
            ids = FeatureSet(results[name]).ids
            thin_rows(self.store.checkpoints(stored), results[name], ids, keys)
        if reader.lesions:
            maps = FeatureSet(results[self.name])
            empty = [p for p, row in zip(maps.ids, maps.values, strict=True) if not row.any()]
            also = f" Those of {some(empty, 3)} are empty in the mask or atlas." if empty else ""
            self.store.say(f"{self.name}: read as lesion maps, in which 0 is a finding.{also}")
        return results

    def column(self) -> pd.Series:
        """Return a derived column by id. It is stored, unless the store is open for reading."""
        results = self.up_to_date() if self.store.writable else self.current()
        if result := results[self.name]:
            column = FeatureSet(result)
            return pd.Series(column.values[:, 0].copy(), index=column.ids)
        from confrun.extraction.file_features import derived_column

        return derived_column(self, self._read()[1])

    def inputs(self, contents: Contents) -> dict[str, Any]:
        """Digests, for the key and the manifest: of each shared file, and of everyone's files."""
        shared = {
            ".".join(map(str, place)): digests({place: path}, self.store.digest)
            for place, path in self.fixed.items()
        }
        if self._sidecars:
            shared["sidecars"] = [fingerprint(self._sidecars)]
        return {**shared, "people": fingerprint(contents, list(self.located.missing))}

    def _read(self) -> tuple["Reader", dict[str, "PersonRead"]]:
        from confrun.extraction.people import read_people
        from confrun.extraction.readers import make_reader

        reader = make_reader(self)
        recipes = {
            name: method_key(self._method, reader.recipe(entry), *self._reading_versions)
            for name, entry in self.entries.items()
        }
        return reader, read_people(self, reader, recipes, self.store.digest)

    @property
    def _method(self) -> str:
        return "derive" if isinstance(self.entry, Derive) else self.entry.kind

    def _key(self, settings: object, contents: Contents) -> str:
        entry, missing_files = self.entry, self.file.settings.participants.missing_files
        decided = _versions(
            exclusion=missing_files == "exclude",
            connectivity_flags=isinstance(entry, ConnectivityFeatures),
            region_centres=isinstance(entry, ConnectivityFeatures) and entry.atlas,
            repetition_time=isinstance(entry, Timed) and entry.needs_tr,
            warp_check=isinstance(entry, DiffusionFeatures) and entry.warp,
        )
        parts = settings, missing_files, self.inputs(contents), *self._reading_versions, *decided
        return method_key(self._method, *parts)

    @cached_property
    def _reading_versions(self) -> list[tuple[str, int]]:
        """The versions of those parts of the reading that only some entries use."""
        entry, first = self.entry, next(iter(self.located.files.values()), {})
        paths = [path.lower() for path in (*first.values(), *entry.patterns().values())]
        runs = run_paths(first).values()
        return _versions(
            regional_files=isinstance(entry, ConnectivityFeatures)
            and not (runs and all(map(is_image, runs))),
            shells=isinstance(entry, DiffusionFeatures) and entry.max_b,
            analyze=any(_ANALYZE.search(path) for path in (*paths, *self.fixed.values())),
        )

    @cached_property
    def _sidecars(self) -> dict[str, list[str | None]]:
        """By person, the digests of the sidecars that repetition times may come from."""
        if not (isinstance(self.entry, Timed) and self.entry.needs_tr):
            return {}
        found = {
            person: {at: json for at, path in run_paths(own).items() if (json := sidecar_of(path))}
            for person, own in self.located.files.items()
        }
        return {person: digests(own, self.store.digest) for person, own in found.items() if own}

    def _as_stored(self, name: str) -> object:
        """The entry as the stored result spelt it, if that only lacks keys at their defaults."""
        stored = (read_manifest(self.store.root / self.result_name(name)) or {}).get("settings")
        return stored if means_same(stored, self.entries[name]) else self.entries[name]


def _versions(**applies: object) -> list[tuple[str, int]]:
    return [(method, METHODS[method]) for method, used in applies.items() if used]


def means_same(stored: object, settings: BaseModel) -> bool:
    """Say whether settings from a manifest are these, once later keys get their defaults."""
    with suppress(ValidationError):
        return fingerprint(type(settings).model_validate(stored)) == fingerprint(settings)
    return False
