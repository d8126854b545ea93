"""Regional time series and ready connectivity matrices: text, NumPy, MATLAB or CIFTI."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, compress
from typing import Any

import numpy as np

from confrun.errors import InputError, some
from confrun.io.images.files import (
    MisfitError,
    SetupError,
    check_size,
    is_image,
    is_parcellated,
    reading,
    tidy,
)
from confrun.io.images.images import Parcellated
from confrun.io.images.text import Numbers, commented_header, read_numbers

TIME_HINT = "If time runs the other way in these files, set `time_in`."
_MIN_RISING = 12
"""No signal rises in this many steps on end, but frame numbers and labels do."""
_MAX_COUNTERS = 3
"""If more columns rise, the rows are regions in the order of their levels."""
_SYMMETRY = 1e-4
_MIN_LINES, _MAX_LINES = 12, 60
_MIN_LEVEL_SHARE = 0.9
_MAX_SD_SPREAD = 1e-3
_MIN_EVIDENCE = 0.15
_LIKENESS_WEIGHT = 1.5


def read_series(path: str, time_in: str | None = None, variable: str | None = None) -> Numbers:
    """(frames, regions), without the columns that count the frames; NaN where there is no value."""
    table = _read(path, variable, square=False)
    if _is_matrix(table):
        raise SetupError(
            f"{path}: is a connectivity matrix, not a time series. List it under `matrices`, in "
            "place of `runs`."
        )
    names = table.row_names or []
    if time_in is None and len(set(names)) > 1:
        raise SetupError(
            f"{path}: its rows have names ({some(names, 3)}). If they are regions, set "
            "`time_in: columns`; if they are frames, `time_in: rows`."
        )
    if time_in == "columns" and not is_parcellated(path):
        table = _transposed(table)
    table = _without_counter(_with_labels(table))
    return _named(table)


def read_matrix(path: str, variable: str | None = None) -> Numbers:
    """A symmetric (regions, regions) matrix. Of a triangle, the other half is filled in."""
    given = _read(path, variable, square=True)
    table = _as_matrix(given)
    rows, columns = table.values.shape
    if rows != columns or rows < 2:
        raise MisfitError(
            f"{path}: holds {rows:,} x {columns:,} numbers, but a connectivity matrix is square. "
            "Is it cut short? Time series go under `runs`."
        )
    # The empty row and column of a triangle without its diagonal cannot be told from margins.
    cornerless = np.isnan(given.values[[0, -1], [-1, 0]]).sum() == 1
    diagonal = np.diag(table.values)
    if cornerless and not table.header and not np.allclose(diagonal, diagonal[0], equal_nan=True):
        raise MisfitError(
            f"{path}: is a triangle that seems to lack its diagonal, so its size is unclear. Save "
            "the whole matrix, or the triangle with its regions' names."
        )
    if not _is_symmetric(table.values):
        raise MisfitError(
            f"{path}: is not symmetric, and an edge has one value. Save the mean of the matrix "
            "and its transpose. Time series go under `runs`."
        )
    return _named(replace(table, values=(table.values + table.values.T) / 2))


def _read(path: str, variable: str | None, square: bool) -> Numbers:
    if is_parcellated(path):
        with reading(path, "parcellated CIFTI"):
            parcels = Parcellated(path)
            return Numbers(path, np.asarray(parcels.dataobj, np.float64), parcels.names)
    if path.lower().endswith((".npy", ".npz", ".mat")):
        check_size(path)
        return Numbers(path, _chosen(_variables(path), variable, square, path), None)
    if is_image(path):
        raise SetupError(f"{path}: is an image, not a matrix. List it under `runs`.")
    table = read_numbers(path, named_rows=True)
    if not table.values.size:
        raise InputError(f"{path}: holds no numbers. Export it again.")
    return table


def _variables(path: str) -> dict[str, Any]:
    if not path.lower().endswith(".mat"):
        with reading(path, "a NumPy array of numbers"), open(path, "rb") as stream:  # noqa: PTH123
            loaded = np.load(stream, allow_pickle=False)
            return {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    from scipy import io, sparse

    with reading(path, "a MATLAB file"):
        if io.matlab.matfile_version(path)[0] < 2:
            found = io.loadmat(path, spmatrix=False)
            return {k: v.toarray() if sparse.issparse(v) else v for k, v in found.items()}
        import h5py

        with h5py.File(path, "r") as file:  # version 7.3, which stores the axes in reverse
            return {
                name: np.asarray(node).T
                for name, node in file.items()
                if isinstance(node, h5py.Dataset) and node.attrs.get("MATLAB_class") != b"char"
            }


def _chosen(variables: dict[str, Any], wanted: str | None, square: bool, path: str) -> np.ndarray:
    """The named variable, or else the only one that has two axes of numbers."""
    arrays = {name: np.squeeze(value) for name, value in variables.items() if name[:2] != "__"}
    fitting = {n: a for n, a in arrays.items() if a.ndim == 2 and a.dtype.kind in "biuf" and a.size}
    if wanted and "" not in arrays:
        fitting = {name: array for name, array in fitting.items() if name == wanted}
    elif square:
        fitting = {n: a for n, a in fitting.items() if len(a) == len(a.T)} or fitting
    if len(fitting) == 1:
        return next(iter(fitting.values())).astype(np.float64)
    held = some(
        (f"{n} ({' x '.join(map(str, a.shape)) or 1})".strip() for n, a in arrays.items()), 8
    )
    if fitting:
        raise SetupError(f"{path}: holds several arrays: {held}. Name one with `variable`.")
    raise MisfitError(
        f"{path}: has no array {f'{wanted} ' if wanted else ''}of numbers with two axes; it holds "
        f"{held or 'nothing'}. Save each run as one such array, outside any struct or cell."
    )


def _transposed(table: Numbers) -> Numbers:
    return replace(table, values=table.values.T, header=table.row_names, row_names=table.header)


def _are_labels(cells: np.ndarray) -> bool:
    """Whether a row or a column is distinct whole numbers, after an empty corner or none."""
    labels = cells[1:] if np.isnan(cells[0]) else cells
    whole = np.isfinite(labels).all() and (labels >= 0).all() and not (labels % 1).any()
    return bool(whole and len(set(labels)) == len(labels) > 1)


def _spelt(labels: np.ndarray) -> list[str]:
    return ["" if np.isnan(label) else f"{label:.0f}" for label in labels]


def _with_labels(table: Numbers) -> Numbers:
    """Take for the header a first row of labels: whole numbers above fractions, or rising ones."""
    values = table.values
    if min(values.shape) < 3 or not _are_labels(values[0]):
        return table
    counts = values[0, 1] <= 2 and (np.diff(values[0, 1:]) == 1).all()
    fractions = np.mean(np.nan_to_num(values[1:4], posinf=0, neginf=0) % 1 != 0) > 0.5
    rising = (np.diff(values[:2, 1:]) > 0).all(axis=1).tolist() == [True, False]
    if table.header is None and (counts or fractions or (rising and len(values.T) > _MIN_RISING)):
        return replace(table, values=values[1:], header=_spelt(values[0]))
    return table


def _without_counter(table: Numbers) -> Numbers:
    """Drop columns of frame numbers or times; censoring may have left gaps in them."""
    if table.header is None:
        table = replace(table, header=commented_header(table))
    with np.errstate(invalid="ignore"):
        steps = np.diff(table.values, axis=0)
    counters = (steps > 0).all(axis=0) & (len(steps) > 2)
    if len(steps) < _MIN_RISING:
        counters &= np.isclose(steps, steps[:1], rtol=0.02, atol=0).all(axis=0)
    counters &= counters.sum() <= _MAX_COUNTERS
    header = [*compress(table.header or (), ~counters)] or None
    return replace(table, values=table.values[:, ~counters], header=header)


def _named(table: Numbers) -> Numbers:
    header = [*map(tidy, table.header or commented_header(table) or ())] or None
    if header == [str(column) for column in range(table.values.shape[1])]:
        header = None  # pandas' numbering from 0, which is no atlas's
    if header and (len(set(header)) < len(header) or "" in header):
        raise MisfitError(
            f"{table.path}: its header repeats a name, or lacks one. Give each region its own."
        )
    return Numbers(table.path, table.values, header)


def _as_matrix(table: Numbers) -> Numbers:
    """Take off a row and a column of labels, and mirror a triangle."""
    values, header, down = table.values, table.header, table.row_names
    rows, columns = values.shape
    if header is None and min(rows, columns) > 1 and _are_labels(values[0]):
        corner = np.isnan(values[0, 0]) and _are_labels(values[:, 0])
        framed = corner and (np.diff(values[0, 1:]) > 0).all() or (corner and values[1, 1] > 0)
        counted = rows > 3 and np.array_equal(values[0], np.arange(columns))  # 0 in the corner
        if rows == columns + 1 or (rows == columns and (framed or counted)):
            values, header = values[1:], _spelt(values[0])
    if len(values) == columns - 1 and len(values) and _are_labels(values[:, 0]):
        values, header, down = values[:, 1:], header and header[1:], _spelt(values[:, 0])
    if len(values) == len(values.T):
        if header and down and sorted(header) == sorted(down):
            values = values[[down.index(name) for name in header]]
        elif down and not (header and down[0].isdecimal()):
            header = down  # R respells a header's names, but not the rows'
        values = _mirrored(values)
    return replace(table, values=values, header=header)


def _mirrored(values: np.ndarray) -> np.ndarray:
    above = np.triu(np.ones(values.shape, bool), 1)
    for half in (above, above.T):
        if not np.nan_to_num(values[half]).any() and np.nan_to_num(values[half.T]).any():
            return np.where(half, values.T, values)
    return values


def _is_symmetric(values: np.ndarray) -> bool:
    sizes = np.abs(values[np.isfinite(values) & ~np.eye(len(values), dtype=bool)])
    return np.allclose(values, values.T, 0, _SYMMETRY * sizes.max(initial=0), equal_nan=True)


def _is_matrix(table: Numbers) -> bool:
    if abs(len(table.values) - len(table.values.T)) > 1 or not np.nan_to_num(table.values).any():
        return False
    values = _as_matrix(table).values
    return len(values) == len(values.T) > 1 and _is_symmetric(values)


def time_axis(series: Sequence[np.ndarray]) -> int | None:
    """0 if time runs down the rows of these finite 2D arrays, 1 if along them, None if unclear.

    Regions differ in level, unless they were centred. Failing that, they correlate alike in
    different people, whereas frames resemble the next. Failing that, they may have been scaled.
    """
    ways = [list(series), [values.T for values in series]]
    levels = np.array([np.median([_level_share(values) for values in way]) for way in ways])
    if levels.max() > _MIN_LEVEL_SHARE:
        return int(levels.argmax())
    down, along = (_evidence([_centred(values) for values in way]) for way in ways)
    if abs(down - along) > _MIN_EVIDENCE * (1 + 2 / len(series)):
        return int(along > down)
    scaled = [all(map(_is_scaled, way)) for way in ways]
    return scaled.index(True) if sum(scaled) == 1 else None


def _evidence(centred: list[np.ndarray]) -> float:
    """How much the rows look like frames, and the columns like regions."""
    likeness = _likeness(centred) if len(centred) > 1 else 0
    return float(np.mean([_smoothness(values) for values in centred])) + _LIKENESS_WEIGHT * likeness


def _is_scaled(values: np.ndarray) -> bool:
    spreads = values.std(axis=0)
    return bool(np.ptp(spreads) < _MAX_SD_SPREAD * spreads.mean())


def _level_share(values: np.ndarray) -> float:
    """The share of the variance that lies between the columns' means."""
    return float(values.mean(axis=0).var() / values.var())


def _centred(values: np.ndarray) -> np.ndarray:
    """Columns of length 1, less each column's and each row's mean."""
    values = values - values.mean(axis=0)
    values = values - values.mean(axis=1, keepdims=True)
    return values / np.linalg.norm(values, axis=0).clip(min=np.finfo(float).tiny)


def _smoothness(centred: np.ndarray) -> float:
    """The mean correlation of a column with itself one row later."""
    return float(np.sum(centred[1:] * centred[:-1]) / centred.shape[1])


def _likeness(series: list[np.ndarray]) -> float:
    """How alike people are in their columns' correlations, beyond what the lag explains."""
    width = min(values.shape[1] for values in series)
    lines = min(_MAX_LINES, width, max(_MIN_LINES, width // 2))
    start = (width - lines) // 2  # filters disturb everyone's first and last frames
    patterns = []
    for values in series:
        columns = values[:, start : start + lines]
        correlations = columns.T @ columns
        lags = (np.diagonal(correlations, lag) for lag in range(1, len(correlations)))
        pattern = np.concatenate([lag - lag.mean() for lag in lags])
        patterns.append(pattern / max(np.linalg.norm(pattern), np.finfo(float).tiny))
    return float(np.mean([one @ other for one, other in combinations(patterns, 2)]))
