"""ComBat beside neuroHarmonize: the same scales, and the time."""

import numpy as np

from benchmarks.harness import SCRIPTS, Row, cpu_seconds, run_peer, scratch
from benchmarks.simulated import voxel_study
from confrun.preprocessing.covariates import Covariates
from confrun.preprocessing.steps import run_whole

NEUROHARMONIZE = ["neuroHarmonize==2.4.5", "statsmodels", "neuroCombat", "nibabel"]
SITES = 5


def run(quick: bool) -> list[Row]:
    train, held, voxels = (100, 30, 500) if quick else (800, 200, 20_000)
    maps, people = voxel_study(train + held, voxels)
    rng, site = np.random.default_rng(1), np.arange(train + held) % SITES
    maps = maps * rng.uniform(0.7, 1.3, (SITES, voxels))[site] + 0.1 * site[:, None]
    covariates = Covariates(maps[:, :0], np.eye(SITES)[site], people[["tiv"]].to_numpy())

    def harmonize() -> np.ndarray:
        return run_whole(("combat",), maps, np.arange(len(maps)), train, covariates).values

    with scratch() as folder:
        np.savez(folder / "input.npz", maps=maps, site=site, tiv=people["tiv"], train=train)
        script = SCRIPTS / "neuroharmonize_apply.py"
        peer = run_peer("neuroharmonize", NEUROHARMONIZE, script, folder)
        gap = np.load(folder / "output.npy") - harmonize()
    lines = np.hstack([covariates.batches, covariates.batches * covariates.preserved])
    gap -= lines @ np.linalg.lstsq(lines, gap)[0]  # means and preserved slopes differ by design
    difference = np.abs(gap).max() / maps.std()
    work, note = f"ComBat, {len(maps):,} x {voxels:,}", f"Differs by at most {difference:.0e} SD"
    return [Row(work, cpu_seconds(harmonize), "neuroHarmonize 2.4.5", peer, note)]
