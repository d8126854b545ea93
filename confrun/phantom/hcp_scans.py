"""Simulated resting-state, motor-task and diffusion scans under HCP's file names."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import gammainc

from confrun.phantom.hcp_people import modality
from confrun.phantom.space import Grid, as_text, save
from confrun.seeds import generator

RESULTS = "MNINonLinear/Results"
BASELINE, FRAME_NOISE = 10_000, 30
TRACTS = 48
NETWORKS = (
    *("visual", "somatomotor", "dorsal attention", "ventral attention", "limbic"),
    *("frontoparietal", "default", "subcortical", "cerebellar"),
)
EDGE_SD = 0.05
HAND_PEAK, HAND_SD = 150, 30
FA_MEAN, FA_SD, FA_ELSEWHERE, DIFFUSIVITY = 0.5, 0.025, 0.2, 0.7e-3
MOTOR_SECONDS = 284 * 0.72
MOTOR_BLOCKS = {
    # One slot is a 3 s cue and 12 s of movement, or 15 s of fixation ("-").
    "LR": "rh lf t rf lh - t lf rh - lh rf -",
    "RL": "lh rf - t lf rh - lh t rf rh - lf",
}


def _scan(signal: NDArray, stream: np.random.Generator) -> NDArray[np.int16]:
    """Add scanner noise to `signal` (voxels, volumes)."""
    noise = stream.standard_normal(signal.shape, dtype=np.float32)
    return (signal + FRAME_NOISE * noise).round().astype(np.int16)


class Rest:
    """Two runs in which parcels of one network move together, with each person's own edges."""

    def __init__(
        self, people: pd.DataFrame, grid: Grid, tr: float, frames: int, count: int, seed: int
    ) -> None:
        self.grid, self.tr, self.frames, self.seed = grid, tr, frames, seed
        self.brain = grid.radius <= 1
        self.parcels = grid.parcels(self.brain, count)
        self.networks = np.arange(count) % len(NETWORKS)
        self.edges = np.tril_indices(count, -1)
        self.signal = modality(people, "resting_state", len(self.edges[0]), seed)
        together = self.networks[:, None] == self.networks
        self.average = np.linalg.cholesky(0.7 * np.eye(count) + 0.3 * together)

    def write(self, folder: Path, person: int) -> None:
        """Write the first session's runs; every 50th person has only the second session's."""
        own = np.zeros_like(self.average)
        own[self.edges] = EDGE_SD * self.signal.features(person)
        mixing = self.average @ (np.eye(len(own)) + (own + own.T) / 2)
        stream = generator(self.seed, "phantom rest", person)
        for direction in ("LR", "RL"):
            series = BASELINE + 100 * mixing @ stream.standard_normal((len(own), self.frames))
            values = _scan(series.astype(np.float32)[self.parcels], stream)
            run = f"rfMRI_REST{2 if person % 50 == 49 else 1}_{direction}"
            image = self.grid.image(self.brain, values, self.tr)
            save(folder / RESULTS / run / f"{run}_hp2000_clean.nii.gz", image)


class Motor:
    """Two runs of HCP's block design; each hand activates the opposite side of the brain."""

    def __init__(self, people: pd.DataFrame, grid: Grid, tr: float, seed: int) -> None:
        self.grid, self.tr, self.seed = grid, tr, seed
        self.brain = grid.around(1)
        points = grid.world[:, self.brain].T
        self.hands = {}
        for condition, name, x in (("lh", "left_hand", 38), ("rh", "right_hand", -38)):
            peak = HAND_PEAK * np.exp(-((points - (x, -22, 56)) ** 2).sum(axis=1) / (2 * 20**2))
            self.hands[condition] = peak, modality(people, name, len(points), seed)

    def contrast(self, condition: str, person: int) -> NDArray[np.float64]:
        """Return the planted response (brain voxels,) to `lh` or `rh`, in scanner units."""
        peak, signal = self.hands[condition]
        return peak + HAND_SD * signal.features(person)

    def write(self, folder: Path, person: int) -> None:
        """Write both runs and their three-column event files."""
        contrasts = np.column_stack([self.contrast(hand, person) for hand in self.hands])
        stream = generator(self.seed, "phantom motor", person)
        for direction, blocks in MOTOR_BLOCKS.items():
            run, events = f"tfMRI_MOTOR_{direction}", self._events(blocks.split())
            for condition, rows in events.items():
                save(folder / RESULTS / run / f"EVs/{condition}.txt", as_text(rows))
            responses = np.stack([self._response(events[hand]) for hand in self.hands])
            values = _scan(BASELINE + contrasts @ responses, stream)
            image = self.grid.image(self.brain, values, self.tr)
            save(folder / RESULTS / run / f"{run}.nii.gz", image)

    @staticmethod
    def _events(blocks: list[str]) -> dict[str, NDArray]:
        events: dict[str, list[tuple[int, int, int]]] = {"cue": []}
        for slot, condition in enumerate(blocks):
            if condition != "-":
                events["cue"].append((8 + 15 * slot, 3, 1))
                events.setdefault(condition, []).append((11 + 15 * slot, 12, 1))
        return {condition: np.array(rows) for condition, rows in events.items()}

    def _response(self, events: NDArray) -> NDArray[np.float64]:
        """Return (frames,) blocks convolved with the double-gamma response; a plateau is 1."""
        times = self.tr * np.arange(round(MOTOR_SECONDS / self.tr))[:, None] - events[:, 0]

        def step(seconds: NDArray) -> NDArray:
            seconds = seconds.clip(min=0)
            return (gammainc(6, seconds) - gammainc(16, seconds) / 6) * 6 / 5

        return (step(times) - step(times - events[:, 1])).sum(axis=1)


class Diffusion:
    """Tensors with a planted FA per tract, scanned in a native space with uneven gradients."""

    def __init__(self, people: pd.DataFrame, grid: Grid, seed: int) -> None:
        self.grid, self.seed = grid, seed
        self.brain, self.white = grid.radius <= 1, grid.radius <= 0.8
        self.tracts = grid.parcels(self.white, TRACTS)
        self.signal = modality(people, "white_matter", TRACTS, seed)
        turns = [(0, 2, 3), (0, -2, 3), (1, 3, 1), (1, -3, -1)]
        vectors = np.array([np.roll(vector, turn) for vector in turns for turn in range(3)])
        self.bvecs = np.vstack([(1, 0, 0), vectors / np.linalg.norm(vectors, axis=1)[:, None]])
        self.bvals = np.array([5] + [1000] * len(vectors))
        points = grid.world[:, self.brain].T
        self.deviation = 0.05 * points[:, :, None] * points[:, None, ::-1] / 80**2
        self.gradients = self.bvecs @ (np.eye(3) + self.deviation).transpose(0, 2, 1)
        fibres = generator(seed, "phantom fibres").standard_normal(points.shape)
        self.fibres = fibres / np.linalg.norm(fibres, axis=1)[:, None]

    def tract_fa(self, person: int) -> NDArray[np.float32]:
        """Return the planted FA of each tract, (48,)."""
        return FA_MEAN + FA_SD * self.signal.features(person)

    def write(self, folder: Path, person: int) -> None:
        """Write the scan, its warp to MNI space, and the FA map that TBSS would give."""
        grid = self.grid
        fa = np.full(self.brain.sum(), FA_ELSEWHERE, np.float32)
        fa[self.white[self.brain]] = self.tract_fa(person)[self.tracts]
        tbss = folder.parent / f"tbss/FA/{folder.name}_FA_to_target.nii.gz"
        save(tbss, grid.image(self.brain, fa))

        shift = person % 3 - 1
        native, scans = np.roll(self.brain, shift, axis=1), folder / "T1w/Diffusion"
        values = _scan(self._attenuated(fa), generator(self.seed, "phantom diffusion", person))
        by_column = self.deviation.transpose(0, 2, 1).reshape(-1, 9).astype(np.float32)
        save(scans / "data.nii.gz", grid.image(native, values))
        save(scans / "grad_dev.nii.gz", grid.image(native, by_column))
        save(scans / "nodif_brain_mask.nii.gz", grid.labels(native))
        save(scans / "bvals", as_text(self.bvals[None]))
        save(scans / "bvecs", as_text(self.bvecs.T))

        everywhere = np.ones(grid.shape, bool)
        offset = np.array([0, shift * grid.voxel_size, 0], np.float32)
        warp = grid.image(everywhere, np.tile(offset, (everywhere.size, 1)))
        warp.header.set_intent("fnirt disp field")
        save(folder / "MNINonLinear/xfms/acpc_dc2standard.nii.gz", warp)

    def _attenuated(self, fa: NDArray) -> NDArray[np.float64]:
        """Return the signal (voxels, volumes) of cigar-shaped tensors with the given FA."""
        stretch = (fa / np.sqrt(3 - 2 * fa**2))[:, None]
        along = np.einsum("vgi,vi->vg", self.gradients, self.fibres) ** 2
        total = (self.gradients**2).sum(axis=2)
        apparent = DIFFUSIVITY * ((1 - stretch) * total + 3 * stretch * along)
        return BASELINE * np.exp(-self.bvals * apparent)
