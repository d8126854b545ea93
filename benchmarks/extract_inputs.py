"""Simulated files of the real sizes for the extraction benchmarks, kept between runs."""

import shutil
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
from isal import igzip
from nibabel import cifti2
from scipy.spatial import KDTree

TR = 0.72
CONDITIONS = ("cue", "lf", "lh", "rf", "rh", "t")


@dataclass(frozen=True)
class Box:
    """MNI space at one voxel size, with an ellipsoid as large as a brain in it."""

    size: float

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(round(extent / self.size) + 1 for extent in (180, 216, 180))

    @property
    def affine(self) -> np.ndarray:
        return nib.affines.from_matvec(np.diag([-1, 1, 1]) * self.size, [90, -126, -72])

    def inside(self, scale: float = 1) -> np.ndarray:
        x, y, z = np.meshgrid(
            *(np.linspace(-1, 1, n) for n in self.shape), indexing="ij", sparse=True
        )
        return x**2 + y**2 + z**2 <= (0.79 * scale) ** 2

    def save(self, path: Path, values: np.ndarray) -> None:
        nib.save(nib.Nifti1Image(values, self.affine), path)

    def save_atlas(self, path: Path, regions: int, scale: float) -> None:
        inside = self.inside(scale)
        voxels, labels = np.argwhere(inside), np.zeros(self.shape, np.uint8)
        seeds = np.random.default_rng(0).choice(voxels, regions, replace=False)
        labels[inside] = KDTree(seeds).query(voxels)[1] + 1
        self.save(path, labels)

    def save_run(self, path: Path, levels: Iterable[float], noise: float, scale: float = 1) -> None:
        """Write a gzipped float32 frame for each level, noisy in the brain and 0 around it."""
        levels = list(levels)
        header = nib.Nifti1Header()
        header.set_data_shape((*self.shape, len(levels)))
        header.set_sform(self.affine, "mni")
        header.set_zooms((*[self.size] * 3, TR))
        header.set_xyzt_units("mm", "sec")
        brain = np.flatnonzero(self.inside(scale).ravel("F"))
        frame, rng = np.zeros(np.prod(self.shape), np.float32), np.random.default_rng(1)
        with igzip.open(path, "wb", compresslevel=2) as stream:
            header.write_to(stream)
            for level in levels:
                frame[brain] = level + noise * rng.standard_normal(len(brain), np.float32)
                stream.write(frame.tobytes())


def cached(write: Callable[[Path, bool], None], quick: bool) -> Path:
    """The folder that `write` fills, in the system's temporary folder; about 4 GB in all."""
    name = write.__name__ + "-quick" * quick
    folder = Path(tempfile.gettempdir()) / "confrun-benchmark-inputs" / name
    if not (folder / "done").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        write(folder, quick)
        (folder / "done").touch()
    return folder


def _people(folder: Path, count: int) -> range:
    (folder / "people.tsv").write_text("participant_id\n" + "".join(f"{n}\n" for n in range(count)))
    return range(count)


def rest(folder: Path, quick: bool) -> None:
    _people(folder, 1)
    Box(6 if quick else 2).save_run(folder / "0.nii.gz", [10_000] * (100 if quick else 1200), 200)
    Box(3).save_atlas(folder / "atlas.nii.gz", 122, 0.95)


def cifti(folder: Path, quick: bool) -> None:
    frames, rng = 100 if quick else 1200, np.random.default_rng(0)
    cortex = cifti2.BrainModelAxis.from_surface(np.arange(91_282), 91_282, "CortexLeft")
    for person in _people(folder, 2):
        values = 10_000 + 200 * rng.standard_normal((len(cortex), frames), np.float32).T
        image = cifti2.Cifti2Image(values, (cifti2.SeriesAxis(0, TR, frames), cortex))
        image.to_filename(folder / f"{person}.dtseries.nii")
    names = cifti2.LabelAxis(["atlas"], [{n: (f"p{n}", (0, 0, 0, 1)) for n in range(361)}])
    labels = rng.integers(1, 361, (1, len(cortex))).astype(np.float32)
    cifti2.Cifti2Image(labels, (names, cortex)).to_filename(folder / "atlas.dlabel.nii")


def gray_matter(folder: Path, quick: bool) -> None:
    box, rng = Box(1.5), np.random.default_rng(0)
    brain = box.inside(1.05)
    for person in _people(folder, 5 if quick else 200):
        box.save(folder / f"{person}.nii", brain * rng.random(box.shape, np.float32))
    Box(3).save(folder / "mask.nii.gz", Box(3).inside().astype(np.uint8))
    Box(1).save_atlas(folder / "atlas.nii.gz", 48, 0.45)


def motor(folder: Path, quick: bool) -> None:
    _people(folder, 1)
    box = Box(8 if quick else 2)
    box.save_run(folder / "0.nii.gz", [10_000] * 284, 200)
    box.save(folder / "mask.nii.gz", box.inside(0.94).astype(np.uint8))
    for number, name in enumerate(CONDITIONS):
        np.savetxt(folder / f"{name}.txt", [[8 + 15 * (number + 6 * n), 12, 1] for n in (0, 1)])


def diffusion(folder: Path, quick: bool) -> None:
    _people(folder, 1)
    box, rng = Box(6 if quick else 1.25), np.random.default_rng(0)
    bvals, bvecs = np.array([5] * 18 + [1000] * 90), rng.standard_normal((3, 108))
    np.savetxt(folder / "bvals", bvals[None])
    np.savetxt(folder / "bvecs", bvecs / np.linalg.norm(bvecs, axis=0))
    box.save_run(folder / "0.nii.gz", 5000 * np.exp(-7e-4 * bvals), 200, 0.92)
    box.save_run(folder / "grad_dev.nii.gz", [0] * 9, 0.01, 0.92)
    box.save(folder / "mask.nii.gz", box.inside(0.92).astype(np.uint8))
    Box(2).save(folder / "warp.nii.gz", rng.random((*Box(2).shape, 3), np.float32))
    Box(4 if quick else 1).save_atlas(folder / "atlas.nii.gz", 48, 0.45)


def series(folder: Path, quick: bool) -> None:
    rng = np.random.default_rng(0)
    for person in _people(folder, 5 if quick else 50):
        np.savetxt(folder / f"{person}.txt", 10_000 + 30 * rng.standard_normal((1200, 122)), "%.4f")


def reports(folder: Path, quick: bool) -> None:
    """FreeSurfer tables, and CAT12 reports with about as many tags as real ones."""
    rng = np.random.default_rng(0)
    header = "# a comment of the usual length, about the command that made this file\n" * 60
    header += "# ColHeaders StructName NumVert SurfArea GrayVol ThickAvg ThickStd MeanCurv\n"
    tags = [f"  <tag{n}>[0.123456789 0.123456789]</tag{n}>\n" for n in range(850)]
    settings, others, log = ("".join(part) for part in (tags[:630], tags[630:775], tags[775:]))
    for person in _people(folder, 20 if quick else 1000):
        for side in ("lh", "rh"):
            values = rng.random((34, 6)).round(3)
            rows = "".join(f"region{n} {' '.join(map(str, v))}\n" for n, v in enumerate(values))
            (folder / f"{person}.{side}.stats").write_text(f"# hemi {side}\n{header}{rows}")
        tiv = f"<subjectmeasures><vol_TIV>{rng.normal(1400, 100)}</vol_TIV></subjectmeasures>"
        report = f"<parameter>{settings}</parameter>{others}{tiv}<catlog>{log}</catlog>"
        (folder / f"{person}.xml").write_text(f"<S>{report}</S>")
