"""Regions that FreeSurfer failed to measure, which it writes as sizes of 0.

`aparcstats2table` fills in 0 for a parcel that a person lacks, and `aseg.stats` lists an empty
structure with a volume of 0. The 5th ventricle, vessels, the temporal horn and hypointensities can
really be absent, so only what every brain has is named here.
"""

import re
from functools import lru_cache

import numpy as np

from confrun.data.anatomy import LOBES

FAILED = (0, -1)
MAX_NEGATIVE = 0.05  # with a larger share, a column holds z-scores, residuals or changes
MAX_RATING = 30

_PAIRED = (
    "thal(amus)?(_?proper)?|caud(ate)?|put(amen)?|pal(lidum)?|hippo(campus)?|amyg(dala)?"
    "|accumb(ens)?(_?area)?|vent(ral)?dc|lat(eral)?_?vent(ricle)?"
    "|(cerebellum|cerebral|cortical)?_?(cort(ex)?|white_?matter|wm)"
)
_SINGLE = (
    "brain_?stem|x?(3rd|4th)_?vent(ricle)?|cc_(mid_?)?(anterior|central|posterior)|etiv|icv"
    "|(estimatedtotal)?intracranial|(subcort|total)gray|(brainseg|supratentorial)(vol)?(notvent)?"
    "|cortex|(cerebral|cortical)whitematter"
)
_SIZE = re.compile(
    r"(?!.*(lesion|wmh|intensit|infarct|tumou?r|unknown|change|diff))(fs_)?("
    r"([lr]h?|left|right)_.+_(thickness(std)?|thck|thickavg|area|surfavg|meancurv)"
    r"|[lr]h_.+_volume|(wm|ctx)_[lr]h_.+|smri_(thick|area|vol)_c(dk|dt)_.+"
    rf"|(([lr]h?|left|right)_?({_PAIRED})|{_SINGLE})(_?vol(ume)?)?)"
)
_PARCEL_TABLE = re.compile(r"([lr]h)\..+\.(thickness|area|volume|meancurv)")
_PARCEL = re.compile("|".join([*LOBES.values(), "^(g|s|lat_fis|pole)[_&]"]))


@lru_cache(maxsize=1024)
def is_size(name: str, corner: str = "") -> bool:
    """Say whether a name is FreeSurfer's, ENIGMA's, HCP's or ABCD's for a size that is never 0.

    `corner` is the first cell of its table, which alone has the measure after `--parcid-only`.
    """
    name = name.lower().replace("-", "_").replace(".", "_").replace(" ", "_")
    if (table := _PARCEL_TABLE.fullmatch(corner)) and name[1:3] != "h_" and _PARCEL.search(name):
        name = f"{table[1]}_{name}_{table[2]}"
    return bool(_SIZE.fullmatch(name))


def failed_cells(sizes: np.ndarray) -> np.ndarray:
    """Mark the failures among (people, columns) whose names fit `is_size`.

    Other measures borrow these names. Lesion loads are mostly 0, or like centiles reach down to it.
    Ratings and counts are small whole numbers, scaled values end at 1, and z-scores are often
    negative. Their zeros are values.
    """
    failed = np.isin(sizes, FAILED)
    if 2 * failed.sum() > np.isfinite(sizes).sum():
        failed[:] = False
    for column in np.flatnonzero(failed.any(axis=0)):
        rest = sizes[~failed[:, column], column]
        if len(positive := rest[rest > 0]):
            decile, median, most = np.quantile(positive, [0.1, 0.5, 1])
            rated = most <= MAX_RATING and not (positive % 1).any()
            failed[:, column] &= decile > median / 3 and most != 1 and not rated
        failed[:, column] &= (rest < 0).sum() <= MAX_NEGATIVE * len(sizes)
    return failed
