"""Masks and atlases: which places in the brain become features."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import ndimage
from xxhash import xxh3_128

from confrun.errors import InputError, some
from confrun.io.images.images import MAX_FEATURES, MAX_VOXELS, Image, VoxelGrid, transform

MAX_REGIONS = 5_000


@dataclass(frozen=True, eq=False)
class Space:
    """Places, each with the feature that it belongs to. Spaces are equal but for their names."""

    grid: VoxelGrid | None
    """None for CIFTI."""
    places: np.ndarray
    """(n,) positions in a frame of the grid, or grayordinate codes."""
    labels: np.ndarray | None = None
    """(n,) an atlas's labels; None for a mask, where each place is a feature."""
    names: dict[int, str] = field(default_factory=dict)

    @cached_property
    def digest(self) -> str:
        """Part of stored keys and of saved models' signatures, so its spelling must not change."""
        grid = self.grid and f"Grid(shape={self.grid.shape}, entries={self.grid.entries})"
        digest = xxh3_128(str(grid).encode())
        for array in (self.places, self.labels):
            if array is not None:
                digest.update(array.astype("<i8").tobytes())
        return digest.hexdigest()

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Space) and self.digest == other.digest

    @cached_property
    def regions(self) -> np.ndarray:
        """(n,) the feature of each place."""
        if self.labels is None:
            return np.arange(len(self.places))
        return np.searchsorted(list(self.names), self.labels)

    def without(self, labels: Collection[int]) -> "Space":
        """An atlas less some of its regions."""
        if self.labels is None or not labels:
            return self
        kept = ~np.isin(self.labels, list(labels))
        names = {label: name for label, name in self.names.items() if label not in labels}
        return Space(self.grid, self.places[kept], self.labels[kept], names)

    def volume(self, values: np.ndarray) -> np.ndarray:
        """Spread (n,) values over the grid, with 0 elsewhere."""
        assert self.grid is not None
        volume = np.zeros(self.grid.shape, values.dtype, order="F")
        volume.ravel(order="F")[self.places] = values
        return volume

    def voxel_names(self) -> list[str]:
        """Each place in mm, such as `x-38_y-22_z56`."""
        assert self.grid is not None
        axes = []
        for axis in transform(self.grid.affine, self.grid.voxels(self.places)):
            distinct, which = np.unique(axis.round(2) + 0.0, return_inverse=True)
            axes.append(np.array([f"{mm:g}" for mm in distinct], object)[which].tolist())
        return [f"x{x}_y{y}_z{z}" for x, y, z in zip(*axes, strict=True)]

    def centres(self) -> pd.DataFrame:
        """`x y z`: each label's centre of mass, in mm."""
        assert self.grid is not None
        axes = transform(self.grid.affine, self.grid.voxels(self.places))
        return (
            pd.DataFrame(dict(zip("xyz", axes, strict=True))).groupby(self.labels).mean().round(1)
        )

    def save(self, path: Path) -> None:
        """Write the image whose voxels hold their feature's number, counted from 1."""
        assert self.grid is not None
        image = nib.Nifti1Image(self.volume(self.regions.astype(np.int32) + 1), self.grid.affine)
        image.header.set_xyzt_units("mm")
        nib.save(image, path)


def paint(path: Path, values: np.ndarray) -> nib.Nifti1Image:
    """Put (features,) values into the image that `Space.save` wrote."""
    numbers: Any = nib.load(path)
    volume = np.pad(values, (1, 0)).astype(np.float32)[np.asanyarray(numbers.dataobj)]
    return nib.Nifti1Image(volume, numbers.affine, numbers.header, dtype=np.float32)


def nearest(volume: np.ndarray, source: VoxelGrid, target: VoxelGrid) -> np.ndarray:
    """Resample a volume by nearest neighbour, as a flat frame of the target; 0 outside."""
    if source.matches(target):
        return volume.ravel(order="F")
    mapping = np.linalg.inv(source.affine) @ target.affine
    return ndimage.affine_transform(volume, mapping, output_shape=target.shape, order=0).ravel("F")


def load_mask(path: str | None, voxel_size: float | None) -> Space:
    """The non-zero voxels of a mask, in nilearn's order; without a path, of the MNI152 brain."""
    if path is None:
        from nilearn.datasets import load_mni152_brain_mask

        template = load_mni152_brain_mask()
        grid, inside = VoxelGrid.of(template.shape, template.affine), template.get_fdata() > 0
        return _volume_mask(inside, grid, voxel_size or 2, "nilearn's MNI152 mask")
    image = Image(path)
    inside = np.nan_to_num(image.map()) != 0
    if image.grid is not None:
        return _volume_mask(
            inside.reshape(image.grid.shape, order="F"), image.grid, voxel_size, path
        )
    if voxel_size:
        raise InputError(f"{path}: CIFTI files cannot be resampled. Remove `voxel_size`.")
    _check_count(int(inside.sum()), path)
    return Space(None, image.grayordinates[inside])


def _volume_mask(
    inside: np.ndarray, grid: VoxelGrid, voxel_size: float | None, source: str
) -> Space:
    if voxel_size and not np.allclose(grid.sizes, voxel_size):
        steps = voxel_size / grid.sizes
        shape = np.floor((np.array(grid.shape) - 1) / steps + 1e-6) + 1
        if shape.prod() > MAX_VOXELS:
            raise InputError(
                f"{source}: at {voxel_size:g} mm its grid is past the limit of {MAX_VOXELS:,} "
                "voxels. Raise `voxel_size`."
            )
        target = VoxelGrid.of(tuple(shape), grid.affine @ np.diag([*steps, 1]))
        inside = nearest(inside.astype(np.uint8), grid, target).reshape(target.shape, order="F")
        grid = target
    _check_count(int(np.count_nonzero(inside)), source)
    places = np.ravel_multi_index(np.nonzero(inside), grid.shape, order="F")
    return Space(grid, places.astype(np.int32))


def _check_count(count: int, source: str) -> None:
    if not count:
        raise InputError(f"{source}: the mask is empty. Use one with non-zero voxels.")
    if count > MAX_FEATURES:
        raise InputError(
            f"{source}: {count:,} voxels is past the limit of {MAX_FEATURES:,} features. "
            "Set a larger `voxel_size`."
        )


def load_atlas(path: str, names: dict[int, str] | None = None) -> Space:
    """The labelled places of an atlas; its regions are in the order of their labels."""
    image = Image(path)
    if image.count > 1:
        raise InputError(
            f"{path}: holds {image.count} maps, but an atlas is one map of labels. For a "
            "probabilistic atlas, use its maxprob image."
        )
    values = image.map()
    places = np.flatnonzero(values)
    places = places[np.isfinite(values[places])]
    labels = np.rint(values[places]).astype(np.int64)
    if (np.abs(values[places] - labels) > 0.01).any():
        raise InputError(
            f"{path}: holds fractions, but an atlas holds whole-number labels. If it was "
            "resampled, do that again by nearest neighbour."
        )
    present = np.unique(labels).tolist()
    if not 0 < len(present) <= MAX_REGIONS:
        raise InputError(f"{path}: has {len(present):,} labels; an atlas has 1 to {MAX_REGIONS:,}.")
    if image.grid is None:
        places = image.grayordinates[places]
        if names is None:
            names = image.source.label_names() or None
    return Space(image.grid, places, labels, name_regions(present, names, path))


def name_regions(present: list[int], names: dict[int, str] | None, source: str) -> dict[int, str]:
    """One distinct name for each label; a name that is shared gains the label."""
    if names is None:
        return {label: str(label) for label in present}
    if unnamed := [label for label in present if label not in names]:
        raise InputError(
            f"{source}: `labels` has no name for label {some(unnamed)}. Use the names that came "
            "with this atlas."
        )
    uses = Counter(names[label] for label in present)
    return {
        label: names[label] if uses[names[label]] == 1 else f"{names[label]} ({label})"
        for label in present
    }


def overlap_with(atlas: Space, path: str, values: list[int], above: float) -> np.ndarray:
    """How many of each region's places lie in a network's map, (regions,)."""
    image = Image(path)
    frame = image.map()
    inside = np.isin(np.rint(frame), values) if values else frame > above
    if not inside.any():
        raise InputError(f"{path}: no voxel has the network's `values`, or is over `above`.")
    if (image.grid is None) != (atlas.grid is None):
        raise InputError(f"{path}: a network's map and the atlas must both be volumes or CIFTI.")
    if image.grid is None or atlas.grid is None:
        hits = np.isin(atlas.places, image.grayordinates[inside])
    else:
        volume = inside.astype(np.uint8).reshape(image.grid.shape, order="F")
        hits = nearest(volume, image.grid, atlas.grid)[atlas.places]
    return np.bincount(atlas.regions, hits, len(atlas.names))
