"""Task runs and their events to contrast maps in a mask.

The model is nilearn's AR(1) general linear model, from sums that are gathered as the frames stream
by. With Q an orthonormal basis of the design and L the matrix that adds each frame's two
neighbours, prewhitening by rho turns the inner product into (1 + rho²) I - rho L, less rho² on the
last frame. So Q'y, (LQ)'y, y'y, y'Ly and the last frame decide the fit for every rho.
"""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from nilearn.glm.first_level import make_first_level_design_matrix
from scipy import ndimage

from confrun.errors import InputError, closest
from confrun.io.images.files import SetupError, tidy
from confrun.io.images.images import Image, VoxelGrid
from confrun.io.images.labels import plain_name
from confrun.io.images.space import Space
from confrun.io.images.text import read_numbers
from confrun.io.images.voxels import AxisProduct, Masker, check_overlap, fill_gaps, sampler_for
from confrun.io.tables.cells import is_missing, to_numbers
from confrun.io.tables.reader import find_column, read_table

_BLOCK_FRAMES = 48
_FWHM_PER_SIGMA = np.sqrt(8 * np.log(2))
_BINS = 100
"""Autocorrelations are cut to hundredths, as nilearn does, so that voxels share a solution."""


class Event(NamedTuple):
    trial_type: str
    onset: float
    duration: float
    modulation: float


@dataclass(frozen=True)
class BoldRun:
    """One run's inputs; `source` names its events in messages."""

    image: Image
    tr: float
    slice_time_ref: float
    events: tuple[Event, ...]
    confounds: np.ndarray | None
    source: str


@dataclass(frozen=True)
class DesignBasis:
    """An orthonormal basis (frames, rank), and contrasts (contrasts, rank) in its terms."""

    basis: np.ndarray
    contrasts: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray, contrasts: np.ndarray) -> "DesignBasis | None":
        """From (frames, columns) with a constant; None if it cannot estimate every contrast."""
        norms = np.linalg.norm(matrix, axis=0)
        norms[norms < 1e-8] = 1
        left, sizes, right = np.linalg.svd(matrix / norms, full_matrices=False)
        rank = np.count_nonzero(sizes > 1e-8 * sizes[0])
        scaled = contrasts / norms
        inside = scaled @ right[:rank].T
        lost = np.linalg.norm(scaled - inside @ right[:rank], axis=1)
        if rank >= len(matrix) - 1 or (lost > 1e-6 * np.linalg.norm(scaled, axis=1)).any():
            return None
        return cls(left[:, :rank], inside / sizes[:rank])

    @property
    def neighbours(self) -> np.ndarray:
        padded = np.pad(self.basis, ((1, 1), (0, 0)))
        return padded[:-2] + padded[2:]


@dataclass(frozen=True)
class RunFit:
    """Effects and their variances, (contrasts, voxels), and each voxel's mean signal."""

    effects: np.ndarray
    variances: np.ndarray
    means: np.ndarray


@dataclass(frozen=True)
class TaskModel:
    """One general linear model, and the contrasts that are read from it."""

    masker: Masker
    contrasts: list[dict[str, float]]
    smoothing: float
    high_pass: float

    def read(self, runs: list[BoldRun]) -> list[tuple[np.ndarray, int]]:
        """For each contrast, (places,) effects and how many of them were filled in."""
        first = runs[0].image
        grid = first.volume_grid()
        for run in runs[1:]:
            if not run.image.volume_grid().matches(grid):
                raise InputError(
                    f"{run.image.path}: is on another grid than {first.path}. Resample a "
                    "person's runs to one grid."
                )
        designs = [self._design(run) for run in runs]
        smoother = _smoother(grid, self.masker.mask, self.smoothing)
        gaps = np.zeros(first.size, bool)
        fits = [
            self._fit(run.image, design, smoother, gaps)
            for run, design in zip(runs, designs, strict=True)
        ]
        maps = np.zeros((len(self.contrasts), first.size), np.float32)
        maps[:, smoother.needed] = fixed_effects(fits)
        maps[:, gaps] = np.nan
        return [self.masker.sample(effect, grid, first.path) for effect in maps]

    def _design(self, run: BoldRun) -> DesignBasis:
        frames, present = run.image.count, sorted({event.trial_type for event in run.events})
        for name in sorted({name for contrast in self.contrasts for name in contrast}):
            if name not in present:
                raise InputError(f"{run.source}: has no event of {name}.{closest(name, present)}")
        latest = max(event.onset for event in run.events)
        if latest >= frames * run.tr or frames < 3:
            raise InputError(
                f"{run.source}: an event starts at {latest:g} s, but {run.image.path} ends at "
                f"{frames * run.tr:g} s. Was the run cut short, is `tr` wrong, or are the onsets "
                "not in seconds?"
            )
        table = _design_table(run.events, frames, run.tr, self.high_pass, run.slice_time_ref)
        matrix = table.to_numpy()
        if run.confounds is not None:
            matrix = np.hstack([matrix, run.confounds - run.confounds.mean(axis=0)])
        weights = np.zeros((len(self.contrasts), matrix.shape[1]))
        for row, contrast in zip(weights, self.contrasts, strict=True):
            for name, weight in contrast.items():
                row[table.columns.get_loc(f"c{present.index(name)}")] = weight
        design = DesignBasis.of(matrix, weights)
        if design is None:
            raise InputError(
                f"{run.source}: the contrast cannot be estimated from {frames} frames and "
                f"{matrix.shape[1]} regressors. Do two conditions share their timing, or does a "
                "confound repeat one?"
            )
        return design

    def _fit(
        self, image: Image, design: DesignBasis, smoother: "_Smoother", gaps: np.ndarray
    ) -> RunFit:
        fit = fit_run(design, smoother.blocks(image, gaps))
        varying = fit.variances[0] > 0
        if varying.any() and np.mean(fit.means[varying] < 1) > 0.9:
            raise InputError(
                f"{image.path}: its mean signal is near 0, so percent signal change is undefined. "
                "Use the run as it was before demeaning."
            )
        signal = np.zeros(image.size, bool)
        signal[smoother.needed] = fit.means >= 1
        sampler = sampler_for(smoother.grid, self.masker.mask)
        overlap = np.mean(signal[sampler.closest] & sampler.in_view)
        check_overlap(overlap, self.masker.min_overlap, image.path)
        return fit


@lru_cache(maxsize=16)
def _design_table(
    events: tuple[Event, ...], frames: int, tr: float, high_pass: float, slice_time_ref: float
) -> pd.DataFrame:
    """nilearn's design, with the sorted conditions named c0, c1, ...; people often share it."""
    table = pd.DataFrame(events, columns=Event._fields)
    table["trial_type"] = [f"c{code}" for code in pd.factorize(table.trial_type, sort=True)[0]]
    if (table.modulation == 1).all():
        del table["modulation"]
    with warnings.catch_warnings(), redirect_stdout(None):
        # Impulses are valid, and `DesignBasis.of` judges a singular design by its contrasts.
        warnings.simplefilter("ignore")
        return make_first_level_design_matrix(
            tr * (np.arange(frames) + slice_time_ref),
            table,
            hrf_model="spm + derivative",
            high_pass=1 / high_pass,
        )


class _Smoother:
    """Gaussian smoothing of whole frames, computed only around the voxels that the mask needs."""

    def __init__(self, grid: VoxelGrid, mask: Space, fwhm: float) -> None:
        self.grid = grid
        self.needed = sampler_for(grid, mask).needed
        matrices, planes = [], []
        for size, step, along in zip(grid.shape, grid.sizes, grid.voxels(self.needed), strict=True):
            matrix = np.eye(size)
            if fwhm:
                matrix = ndimage.gaussian_filter1d(matrix, fwhm / _FWHM_PER_SIGMA / step, axis=0)
            kept, plane = np.unique(along, return_inverse=True)
            matrices.append(matrix[kept])
            planes.append(plane)
        self._smooth = AxisProduct(matrices, planes)

    def blocks(self, image: Image, gaps: np.ndarray) -> Iterator[np.ndarray]:
        """Yield (frames, needed) blocks, and mark in `gaps` the voxels that were not finite."""
        block = np.empty((_BLOCK_FRAMES, len(self.needed)), np.float32)
        for number, frame in enumerate(image.frames()):
            frame = frame.astype(np.float32, copy=False)
            if not np.isfinite(frame).all():
                if not np.isfinite(frame[self.needed]).any():
                    raise InputError(f"{image.path}: frame {number + 1} has no finite voxel.")
                gaps |= ~np.isfinite(frame)
                frame = fill_gaps(frame, self.grid, np.arange(len(frame)))
            row = number % _BLOCK_FRAMES
            block[row] = self._smooth(frame)
            if row + 1 == _BLOCK_FRAMES or number + 1 == image.count:
                yield block[: row + 1]


_smoother = lru_cache(maxsize=2)(_Smoother)


def read_fsl_events(path: str, condition: str) -> list[Event]:
    """A three-column file. An empty one, or FSL's `0 0 0`, has no events."""
    table = read_numbers(path)
    values = table.complete()
    if table.header and not values.size:
        raise InputError(f"{path}: holds no numbers. FSL's format is onset, duration and weight.")
    if len(values) and values.shape[1] != 3:
        raise InputError(
            f"{path}: has {values.shape[1]} columns; FSL's format is onset, duration and weight."
        )
    return _checked([Event(condition, *row) for row in values.tolist() if row[2]], path)


def read_bids_events(path: str, conditions: Sequence[str]) -> list[Event]:
    """The events of `conditions`, or all that have a `trial_type`."""
    table = read_table(Path(path), key="onset")
    types = table[find_column(table, "trial_type", path)].map(tidy)
    spellings = sorted({*types, *conditions}, key=plain_name)
    for one, other in pairwise(spellings):
        if one and plain_name(one) == plain_name(other):
            raise SetupError(
                f"{path}: the conditions {one} and {other} differ only in case or form. Use one."
            )
    table = table[types.isin(conditions) if conditions else ~is_missing(types)]
    headers = ["onset", "duration", *({"modulation"} & set(table.columns.str.casefold()))]
    numbers = [
        to_numbers(table[find_column(table, header, path)], f"{path}, column {header}")
        for header in headers
    ]
    for header, column in zip(headers, numbers, strict=True):
        if column.isna().any():
            raise InputError(
                f"{path}, row {column.isna().idxmax()}: has no {header}. Fill it in (an impulse "
                "lasts 0), or list only the other `conditions`."
            )
    weights = numbers[2].tolist() if len(numbers) > 2 else [1.0] * len(table)
    columns = types[table.index].tolist(), numbers[0].tolist(), numbers[1].tolist(), weights
    return _checked(list(map(Event, *columns)), path)


def _checked(events: list[Event], path: str) -> list[Event]:
    if negative := [onset for _, onset, duration, _ in events if duration < 0]:
        raise InputError(f"{path}: the event at {negative[0]:g} s has a negative duration.")
    if len(set(events)) < len(events):
        raise InputError(f"{path}: lists an event twice, which would double it. Remove the copy.")
    return events


def fit_run(design: DesignBasis, blocks: Iterable[np.ndarray]) -> RunFit:
    """Fit consecutive blocks of frames, each (frames, voxels)."""
    frames, rank = design.basis.shape
    probes = np.column_stack([design.basis, design.neighbours, np.full(frames, 1 / frames)])
    done = 0
    for block in blocks:
        if not done:
            first = block[0].astype(np.float64)
            sums = np.zeros((probes.shape[1], len(first)))
            squares, lagged, last = np.zeros((3, len(first)))
        values = block - first  # the constant absorbs this, and the sums stay small
        sums += probes[done : done + len(values)].T @ values
        squares += np.einsum("tv,tv->v", values, values)
        lagged += 2 * (last * values[0] + np.einsum("tv,tv->v", values[1:], values[:-1]))
        last = values[-1].copy()
        done += len(values)
    effects, variances = _solve(design, sums[:rank], sums[rank:-1], squares, lagged, last)
    return RunFit(effects, variances, first + sums[-1])


def _solve(
    design: DesignBasis,
    plain: np.ndarray,
    near: np.ndarray,
    squares: np.ndarray,
    lagged: np.ndarray,
    last: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """From Q'y and (LQ)'y, (rank, voxels), and y'y, y'Ly and the last frame, (voxels,)."""
    frames, rank = design.basis.shape
    coupling, end = design.basis.T @ design.neighbours, design.basis[-1]
    residual = squares - np.einsum("kv,kv->v", plain, plain)
    residual_lagged = lagged + np.einsum("kv,kv->v", plain, coupling @ plain - 2 * near)
    noisy = residual > 1e-12 * squares
    rhos = np.where(noisy, residual_lagged, 0) / np.where(noisy, residual, 1)
    bins = (rhos * frames / (2 * (frames - 1)) * _BINS).astype(np.int16)

    effects, variances = np.empty((2, len(design.contrasts), len(squares)))
    order = np.argsort(bins, kind="stable")
    for voxels in np.split(order, np.flatnonzero(np.diff(bins[order])) + 1):
        rho = bins[voxels[0]] / _BINS
        inverse = np.linalg.inv(
            (1 + rho**2) * np.eye(rank) - rho * coupling - rho**2 * np.outer(end, end)
        )
        tail = last[voxels]
        moments = (
            (1 + rho**2) * plain[:, voxels] - rho * near[:, voxels] - rho**2 * np.outer(end, tail)
        )
        weights = inverse @ moments
        total = (1 + rho**2) * squares[voxels] - rho * lagged[voxels] - rho**2 * tail**2
        noise = (total - np.einsum("kv,kv->v", moments, weights)) / (frames - rank)
        effects[:, voxels] = design.contrasts @ weights
        spread = np.einsum("ck,kl,cl->c", design.contrasts, inverse, design.contrasts)
        variances[:, voxels] = np.outer(spread, noise)
    return effects, variances


def fixed_effects(fits: list[RunFit]) -> np.ndarray:
    """The runs' precision-weighted mean effect in percent signal change, (contrasts, voxels).

    A run counts only where it has signal: a mean of at least 1, that varies. Elsewhere it is 0.
    """
    total, precision = np.zeros((2, *fits[0].effects.shape))
    for fit in fits:
        percent = 100 / fit.means.clip(min=1)
        has_signal = (fit.means >= 1) & ((fit.variances != 0) | (fit.effects != 0))
        weights = has_signal / (fit.variances * percent**2).clip(min=1e-16)
        total += weights * fit.effects * percent
        precision += weights
    return total / np.where(precision > 0, precision, 1)
