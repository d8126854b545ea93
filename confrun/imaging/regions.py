"""Means in the regions of an atlas, for maps and for 4D runs."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from confrun.errors import InputError, some
from confrun.imaging.images import Grid, Image, transform
from confrun.imaging.sampling import within
from confrun.imaging.space import Space, nearest
from confrun.imaging.voxels import check_overlap, columns_of


@dataclass(frozen=True)
class _Members:
    """The positions in a frame that lie in a region, sorted by region."""

    positions: np.ndarray
    regions: np.ndarray
    in_view: float
    """The share of the atlas that the image covers."""

    @classmethod
    def sorted(cls, positions: np.ndarray, regions: np.ndarray, in_view: float) -> "_Members":
        order = np.argsort(regions, kind="stable")
        return cls(positions[order], regions[order], in_view)


@lru_cache(maxsize=4)
def _members_on(grid: Grid, atlas: Space) -> _Members:
    assert atlas.grid is not None
    numbers = nearest(atlas.volume(atlas.regions.astype(np.int16) + 1), atlas.grid, grid)
    positions = np.flatnonzero(numbers)
    points = transform(atlas.grid.onto(grid), atlas.grid.voxels(atlas.places))
    return _Members.sorted(positions, numbers[positions] - 1, within(points, grid).mean())


def _members(image: Image, atlas: Space) -> _Members:
    if image.grid is not None and atlas.grid is not None:
        return _members_on(image.grid, atlas)
    columns = columns_of(image, atlas)
    found = columns >= 0
    return _Members.sorted(columns[found], atlas.regions[found], found.mean())


def describe(atlas: Space, chosen: np.ndarray) -> str:
    """Name the regions where `chosen`, (regions,), is True."""
    return some(
        f"label {label}" if name == str(label) else f"{name} (label {label})"
        for (label, name), flag in zip(atlas.names.items(), chosen, strict=True)
        if flag
    )


def count_valid(atlas: Space, regions: np.ndarray, source: str) -> np.ndarray:
    """Count (regions,) the valid voxels, given each one's region; refuse a region with none."""
    counts = np.bincount(regions, minlength=len(atlas.names))
    if not counts.all():
        raise InputError(
            f"{source}: has no valid voxel in {describe(atlas, counts == 0)}. Use a complete "
            "image, or an atlas without that region."
        )
    return counts


def region_means(
    image: Image, frames: Iterable[np.ndarray], atlas: Space, min_overlap: float
) -> np.ndarray:
    """(frames, regions) means of the finite voxels, with the atlas on the image's grid."""
    members = _members(image, atlas)
    means = []
    for number, frame in enumerate(frames):
        values = frame[members.positions]
        if not number:
            finite = np.isfinite(values)
            signal = np.count_nonzero(values[finite]) / max(len(values), 1)
            check_overlap(members.in_view * signal, min_overlap, image.path)
            _refuse_lost_labels(atlas, members.regions, image.path)
            counts = count_valid(atlas, members.regions[finite], image.path)
            starts = np.cumsum(counts) - counts
            members = _Members(members.positions[finite], members.regions[finite], members.in_view)
            values = values[finite]
        with np.errstate(invalid="ignore"):
            means.append(np.add.reduceat(values, starts, dtype=np.float64))
    series = np.array(means) / counts
    if not np.isfinite(series).all():
        broken = ~np.isfinite(series)
        raise InputError(
            f"{image.path}: frame {broken.any(axis=1).argmax() + 1} has voxels that are not "
            f"finite in {describe(atlas, broken.any(axis=0))}, though the first frame's are. "
            "Preprocess the run again."
        )
    return series


def _refuse_lost_labels(atlas: Space, regions: np.ndarray, source: str) -> None:
    lost = np.bincount(regions, minlength=len(atlas.names)) == 0
    if lost.any():
        raise InputError(
            f"{source}: {describe(atlas, lost)} of the atlas has no voxel on this image's grid: "
            "it is smaller than a voxel, or outside the image. Use finer images, or an atlas "
            "without that region."
        )
