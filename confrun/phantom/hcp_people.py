"""The people of the simulated HCP study, what is planted in them, and their two tables."""

from statistics import NormalDist

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from confrun.phantom.people import draw_people, heritable, normal
from confrun.phantom.signal import TIV_MEAN, Signal, linked_trait, sex_trait
from confrun.seeds import generator

PLANTED = {
    # Weber et al. (2022): AUC for sex (Table 4), R² for strength corrected for sex (Table 2)
    "gray_matter": (0.932, 0.0),
    "white_matter": (0.930, 0.013),
    "resting_state": (0.956, 0.073),
    "left_hand": (0.780, 0.015),
    "right_hand": (0.824, 0.0),
}
SHARED_NOISE = 0.35
"""The correlation of the modalities' sex traits within a sex; all five then allow AUC 0.98."""
TIV_SEPARATION = 1.28
AGE_CORRELATION = 0.5
FEMALE_SHARE = 525 / 970
FAMILY_SIZES = (2, 3, 3, 2, 4, 3)
INCOMPLETE = ("no_scans", "no_diffusion", "no_rest", "no_motor", "no_strength")
OUTLIER_STRENGTH = 55.3
OUTLIER_FROM = 500
"""In a much smaller sample the outlier itself widens the SD until it is within five of them."""

CORTEX = """Bankssts Caudalanteriorcingulate Caudalmiddlefrontal Cuneus Entorhinal Fusiform
    Inferiorparietal Inferiortemporal Isthmuscingulate Lateraloccipital Lateralorbitofrontal Lingual
    Medialorbitofrontal Middletemporal Parahippocampal Paracentral Parsopercularis Parsorbitalis
    Parstriangularis Pericalcarine Postcentral Posteriorcingulate Precentral Precuneus
    Rostralanteriorcingulate Rostralmiddlefrontal Superiorfrontal Superiorparietal Superiortemporal
    Supramarginal Frontalpole Temporalpole Transversetemporal Insula"""
NUCLEI = (
    "Cerebellum_Cort ThalamusProper Caudate Putamen Pallidum Hippo Amygdala AccumbensArea VentDC"
)


def simulate_people(related: int = 970, unrelated: int = 75, seed: int = 0) -> pd.DataFrame:
    """Return people in families, people without relatives, and a few whom the paper's rules drop.

    `fault` says why someone is to be dropped, and is empty for everyone else.
    """
    faults = [*INCOMPLETE, *(["outlier"] if related + unrelated >= OUTLIER_FROM else [])]
    families = np.repeat(np.arange(related), np.resize(FAMILY_SIZES, related))[:related]
    families[-1] = families[-2]
    singles = families[-1] + 1 + np.arange(unrelated + len(faults))
    people = draw_people(seed, np.concatenate([families, singles]), FEMALE_SHARE)
    count = len(people)
    people["fault"] = [""] * (related + unrelated) + faults
    people["age"] = (28.8 + 3.7 * normal(seed, "age", count)).round().clip(22, 37).astype(int)
    right_handed = generator(seed, "phantom hand").random(count) < 885 / 970
    degree = 5 * generator(seed, "phantom handedness").integers(8, 21, count)
    people["handedness"] = np.where(right_handed, degree, -degree)
    people.loc[people["fault"] == "no_strength", "strength"] = np.nan
    people.loc[people["fault"] == "outlier", "strength"] = OUTLIER_STRENGTH
    people.index = pd.Index([str(100_001 + row) for row in range(count)], name="Subject")
    return people


def modality(people: pd.DataFrame, name: str, count: int, seed: int) -> Signal:
    """Return `count` features of one modality, with sex, strength, age and family planted."""
    auc, r2 = PLANTED[name]
    separation = 2**0.5 * NormalDist().inv_cdf(auc)
    if name == "gray_matter":  # head size gives the rest
        separation = (separation**2 - TIV_SEPARATION**2) ** 0.5
    families = people["family"].to_numpy()

    def noise(trait: str) -> NDArray[np.float64]:
        return heritable(seed, f"{name} {trait} trait", families)

    shared = heritable(seed, "sex trait", families)
    age = (people["age"].to_numpy() - 28.8) / 3.7
    traits = {
        "sex": sex_trait(people, separation, linked_trait(shared, SHARED_NOISE**0.5, noise("sex"))),
        "strength": linked_trait(people["strength_z"].to_numpy(), r2**0.5, noise("strength")),
        "age": linked_trait(age, AGE_CORRELATION, noise("age")),
    }
    return Signal(seed, name, count, traits, families)


def open_table(people: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return the open-access table: demographics, completeness and FreeSurfer measures."""
    scanned = people["fault"] != "no_scans"
    bins = pd.cut(people["age"], [21, 25, 30, 35, 99], labels=["22-25", "26-30", "31-35", "36+"])
    table = pd.DataFrame(
        {
            "Gender": people["sex"],
            "Age": bins,
            "T1_Count": scanned.astype(int),
            "T2_Count": scanned.astype(int),
            "3T_dMRI_PctCompl": 100 * (scanned & (people["fault"] != "no_diffusion")),
            "Strength_Unadj": people["strength"],
        }
    )
    return table.join(_freesurfer(people, seed)[scanned])


def restricted_table(people: pd.DataFrame) -> pd.DataFrame:
    """Return the restricted table: exact age, handedness and family."""
    mother, father = 50_000 + people["family"], 80_000 + people["family"]
    return pd.DataFrame(
        {
            "Age_in_Yrs": people["age"],
            "Family_ID": mother.astype(str) + "_" + father.astype(str),
            "Mother_ID": mother,
            "Father_ID": father,
            "Handedness": people["handedness"],
        }
    )


def _freesurfer(people: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return the paper's 155 measures and TIV. Areas and volumes grow with the head."""
    cortex = [f"FS_{side}_{region}" for side in "LR" for region in CORTEX.split()]
    nuclei = ["FS_BrainStem", *(f"FS_{side}_{name}" for side in "LR" for name in NUCLEI.split())]
    names = [f"{region}_{measure}" for measure in ("Thck", "Area") for region in cortex]
    names += [f"{nucleus}_Vol" for nucleus in nuclei]
    counts = (len(cortex), len(cortex), len(nuclei))
    mean, spread, power = np.repeat(
        [[2.6, 2500, 5000], [0.05, 0.1, 0.08], [0, 2 / 3, 1]], counts, 1
    )
    values = modality(people, "gray_matter", len(names), seed).matrix()
    head = people[["tiv"]].to_numpy() / TIV_MEAN
    table = pd.DataFrame(mean * (1 + spread * values) * head**power, people.index, names)
    return table.assign(FS_IntraCranial_Vol=1000 * people["tiv"]).round(3)
