"""Regional time series to a covariance matrix, as nilearn's masker and Ledoit-Wolf give it."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import linalg, signal

from confrun.errors import InputError, some

MAX_REGIONS = 2_000
_FILTER_ORDER = 5


@dataclass(frozen=True)
class Cleaning:
    """What is done to each run's series, in the order of the fields."""

    skip_frames: int
    min_frames: int
    detrend: bool
    low: float | None
    high: float | None

    def filter_at(self, tr: float | None, source: str) -> np.ndarray | None:
        """The Butterworth filter as second-order sections; None if there is no band."""
        if not (self.low or self.high):
            return None
        if tr is None:
            raise InputError(
                f"{source}: `band_pass` needs the repetition time, and the file gives none with "
                "a unit. Set `tr`, in seconds."
            )
        if max(self.low or 0, self.high or 0) >= 0.5 / tr:
            raise InputError(
                f"{source}: frames {tr:g} s apart hold frequencies below {0.5 / tr:.3g} Hz only. "
                "Lower `band_pass`, or correct `tr`."
            )
        return _butterworth(self.low, self.high, tr)

    def clean(
        self, series: np.ndarray, confounds: np.ndarray | None, tr: float | None, source: str
    ) -> np.ndarray:
        """(frames, regions) to the same, less the skipped frames; confounds are filtered too."""
        sections = self.filter_at(tr, source)
        regions = series.shape[1]
        both = series if confounds is None else np.hstack([series, confounds])
        both = both[self.skip_frames :]
        padding = 0 if sections is None else 3 * (2 * len(sections) + 1)
        if len(both) < (least := max(self.min_frames, padding + 1)):
            raise InputError(
                f"{source}: has {len(both)} frames to use, and `min_frames` and the filter need "
                f"{least}. Was the run cut short?"
            )
        both = both - both.mean(axis=0)
        spread = both.std(axis=0)
        if self.detrend:
            both = signal.detrend(both, axis=0)
        if sections is not None:
            both = signal.sosfiltfilt(sections, both, axis=0)
        if confounds is None:
            return both
        varies = np.ptp(confounds[self.skip_frames :], axis=0) > 0
        nuisance = both[:, regions:][:, varies] / spread[regions:][varies]
        return _regress_out(both[:, :regions], nuisance, source)

    def covariances(
        self,
        series: np.ndarray,
        names: list[str],
        confounds: np.ndarray | None,
        tr: float | None,
        source: str,
    ) -> tuple[np.ndarray, np.ndarray]:
        """(frames, regions) to shrunk covariances: of the series, and of their z-scores."""
        if not 1 < len(names) <= MAX_REGIONS:
            raise InputError(
                f"{source}: has {len(names):,} regions; connectivity takes 2 to {MAX_REGIONS:,}. "
                "If time runs the other way in a text file, set `time_in`."
            )
        cleaned = self.clean(series, confounds, tr, source)
        spread = cleaned.std(axis=0, ddof=1)
        flat = spread <= 1e-10 * np.abs(series).max(axis=0)
        if flat.any():
            raise InputError(
                f"{source}: the signal is constant in region {some(np.array(names)[flat])}, so "
                "its connectivity is undefined. Is it outside the field of view? Use an atlas "
                "without it."
            )
        return ledoit_wolf(cleaned), ledoit_wolf(cleaned / spread)


@lru_cache(maxsize=8)
def _butterworth(low: float | None, high: float | None, tr: float) -> np.ndarray:
    kind = "bandpass" if low and high else "highpass" if low else "lowpass"
    edges = [low, high] if low and high else low or high
    return signal.butter(_FILTER_ORDER, edges, kind, output="sos", fs=1 / tr)


def _regress_out(series: np.ndarray, confounds: np.ndarray, source: str) -> np.ndarray:
    if not confounds.size:
        return series
    basis = linalg.orth(confounds - confounds.mean(axis=0), rcond=1e-12)
    if basis.shape[1] > len(series) - 3:
        raise InputError(
            f"{source}: {confounds.shape[1]} confounds leave nothing of {len(series)} frames. "
            "Choose fewer `confound_columns`."
        )
    return series - basis @ (basis.T @ series)


def ledoit_wolf(series: np.ndarray) -> np.ndarray:
    """Ledoit and Wolf (2004), with one matrix product where scikit-learn takes three."""
    centred = series - series.mean(axis=0)
    frames, regions = centred.shape
    sample = centred.T @ centred / frames
    target = np.trace(sample) / regions * np.eye(regions)
    distance = np.sum((sample - target) ** 2)
    noise = (np.mean(np.sum(centred**2, axis=1) ** 2) - np.sum(sample**2)) / frames
    shrinkage = min(noise / distance, 1) if distance else 0
    return (1 - shrinkage) * sample + shrinkage * target


def edge_names(regions: list[str]) -> list[str]:
    """The lower triangle by rows, as nilearn orders it: (1,0), (2,0), (2,1), ..."""
    return [f"{one} ~ {other}" for row, one in enumerate(regions) for other in regions[:row]]
