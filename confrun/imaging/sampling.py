"""Sample volumes at a mask's voxels, in world coordinates."""

from functools import cached_property, lru_cache

import numpy as np
from scipy import ndimage

from confrun.imaging.images import Grid, transform
from confrun.imaging.space import Space

_SAME_PLACE = 1e-4
"""In voxels. Affines are stored as float32, so equal grids differ by about 1e-6."""


def along_axes(volume: np.ndarray, matrices: list[np.ndarray]) -> np.ndarray:
    """Multiply each axis of a flat frame by its (new, old) matrix, giving a flat frame."""
    x, y, z = matrices
    planes = z @ volume.reshape(z.shape[1], -1)
    rows = y @ planes.reshape(len(z), y.shape[1], x.shape[1])
    return (rows.reshape(-1, x.shape[1]) @ x.T).ravel()


def within(points: np.ndarray, grid: Grid) -> np.ndarray:
    """Which of (3, n) voxel coordinates lie in the grid's field of view, (n,)."""
    edge = 0.5 + _SAME_PLACE
    return ((points >= -edge) & (points <= np.array(grid.shape)[:, None] - 1 + edge)).all(axis=0)


def support(points: np.ndarray, grid: Grid) -> np.ndarray:
    """The volume that is True at each voxel that trilinear sampling at (3, n) points reads."""
    last = np.array(grid.shape)[:, None] - 1
    points = points.clip(0, last)
    corners = np.floor(points + _SAME_PLACE).astype(np.intp), np.ceil(points - _SAME_PLACE)
    strides = np.cumprod((1, *grid.shape[:2]))
    xs, ys, zs = np.stack(corners, axis=1).astype(np.intp) * strides[:, None, None]
    read = np.zeros(grid.shape, bool, order="F")
    for plane in (xs[:, None] + ys).reshape(4, -1):
        read.ravel(order="F")[plane + zs] = True
    return read


def trilinear(frame: np.ndarray, grid: Grid, points: np.ndarray) -> np.ndarray:
    """Interpolate a flat frame at (3, n) voxel coordinates; the edge continues outwards."""
    volume = frame.reshape(grid.shape, order="F")
    return ndimage.map_coordinates(volume, points, order=1, mode="nearest")


def fill_gaps(frame: np.ndarray, grid: Grid, needed: np.ndarray) -> np.ndarray:
    """Give each `needed` voxel that is not finite the value of the nearest finite one."""
    gaps = ~np.isfinite(frame)
    filled = np.where(gaps, 0, frame)
    holes = needed[gaps[needed]]
    if holes.size and not gaps.all():
        filled[holes] = frame[_nearest_finite(np.packbits(gaps).tobytes(), grid)[holes]]
    return filled


@lru_cache(maxsize=1)
def _nearest_finite(packed_gaps: bytes, grid: Grid) -> np.ndarray:
    """Cached, since the frames of a run usually share their gaps."""
    gaps = np.unpackbits(np.frombuffer(packed_gaps, np.uint8), count=int(np.prod(grid.shape)))
    voxels = ndimage.distance_transform_edt(
        gaps.reshape(grid.shape, order="F"), grid.sizes, return_distances=False, return_indices=True
    )
    return np.ravel_multi_index(tuple(voxels), grid.shape, order="F").ravel(order="F")


def _blur_kernel(ratio: float) -> np.ndarray:
    """FLIRT's anti-aliasing kernel for voxels that grow by `ratio`."""
    sigma = 0.425 * ratio
    if sigma < 0.5:
        return np.ones(1)
    radius = int(sigma - 0.001) + 1
    weights = np.exp(-(np.arange(-radius, radius + 1) ** 2) / (4 * sigma**2))
    return weights / weights.sum()


def _interpolation(positions: np.ndarray, size: int) -> np.ndarray:
    """The (positions, size) matrix of linear interpolation along one axis."""
    whole = np.rint(positions)
    positions = np.where(np.abs(positions - whole) < _SAME_PLACE, whole, positions)
    return (1 - np.abs(positions.clip(0, size - 1)[:, None] - np.arange(size))).clip(min=0)


class Sampler:
    """Reads images of one grid at the places of a mask.

    Where the grids' axes are parallel, blurring and interpolating are one small matrix per axis.
    """

    def __init__(self, grid: Grid, mask: Space, blur: bool) -> None:
        assert mask.grid is not None
        self.grid = grid
        mapping, voxels = mask.grid.onto(grid), mask.grid.voxels(mask.places)
        self._points = transform(mapping, voxels)
        self.in_view = within(self._points, grid)
        steps = np.abs(mapping[:3, :3])
        ratios = mask.grid.sizes[steps.argmax(axis=1)] / grid.sizes
        self._kernels = [_blur_kernel(ratio if blur else 1) for ratio in ratios]
        self._matrices = [
            ndimage.correlate1d(np.eye(size), kernel, axis=0, mode="nearest")
            for size, kernel in zip(grid.shape, self._kernels, strict=True)
        ]
        self._pick: np.ndarray | None = None
        if np.count_nonzero(steps * mask.grid.shape > _SAME_PLACE) == 3:
            self._plan_parallel(voxels[steps.argmax(axis=1)])
        self._matrices = [matrix.astype(np.float32) for matrix in self._matrices]

    def _plan_parallel(self, voxels: np.ndarray) -> None:
        planes = []
        for axis, size in enumerate(self.grid.shape):
            _, first, plane = np.unique(voxels[axis], return_index=True, return_inverse=True)
            weights = _interpolation(self._points[axis, first], size)
            self._matrices[axis] = weights @ self._matrices[axis]
            planes.append(plane)
        shape = [len(matrix) for matrix in self._matrices]
        self._pick = np.ravel_multi_index(planes, shape, order="F")

    @cached_property
    def needed(self) -> np.ndarray:
        """The positions in a frame that `sample` reads."""
        reach = [len(kernel) for kernel in self._kernels]
        read = ndimage.maximum_filter(support(self._points, self.grid), reach)
        return np.flatnonzero(read.ravel(order="F"))

    @cached_property
    def closest(self) -> np.ndarray:
        """The position in a frame that is nearest to each place, (places,)."""
        voxels = tuple(np.rint(self._points).astype(np.intp))
        return np.ravel_multi_index(voxels, self.grid.shape, mode="clip", order="F")

    def sample(self, frame: np.ndarray) -> np.ndarray:
        """A finite flat frame to (places,) float32."""
        smooth = along_axes(frame.astype(np.float32, copy=False), self._matrices)
        if self._pick is None:
            return trilinear(smooth, self.grid, self._points)
        return smooth[self._pick]


@lru_cache(maxsize=4)
def sampler_for(grid: Grid, mask: Space, blur: bool = True) -> Sampler:
    """People usually share a grid, so each worker plans once."""
    return Sampler(grid, mask, blur)
