"""A simulated HCP Young Adult folder, shaped like the data of Weber et al. (2022)."""

from pathlib import Path

import pandas as pd

from confrun.phantom.hcp_people import open_table, restricted_table, simulate_people
from confrun.phantom.hcp_scans import NETWORKS, TRACTS, Diffusion, Motor, Rest
from confrun.phantom.space import Grid, save

MASK_VOLUME = 194_807 * 2**3


def write_hcp(
    folder: Path,
    related: int = 970,
    unrelated: int = 75,
    *,
    voxel_size: float = 10,
    mask_voxel_size: float = 2,
    tr: float = 2.88,
    rest_frames: int = 150,
    parcels: int = 122,
    seed: int = 0,
) -> pd.DataFrame:
    """Write the folder that configs/hcp_strength.yaml reads, and return who is in it.

    The defaults give the paper's numbers of people and features from coarse, short scans. HCP's
    own have a `voxel_size` of 2, a `tr` of 0.72 and 1,200 `rest_frames`. Voxels may be up to 20 mm.
    """
    people = simulate_people(related, unrelated, seed)
    save(folder / "unrestricted.csv", open_table(people, seed).to_csv())
    save(folder / "restricted.csv", restricted_table(people).to_csv())
    grid = Grid(voxel_size)
    rest = Rest(people, grid, tr, rest_frames, parcels, seed)
    diffusion = Diffusion(people, grid, seed)
    _write_atlases(folder / "atlases", rest, diffusion, Grid(mask_voxel_size))
    scans: dict[str, Rest | Motor | Diffusion] = {
        "no_rest": rest,
        "no_motor": Motor(people, grid, tr, seed),
        "no_diffusion": diffusion,
    }
    for row, (name, fault) in enumerate(people[["fault"]].itertuples()):
        for absent_with, scan in scans.items():
            if fault not in (absent_with, "no_scans"):
                scan.write(folder / name, row)
    return people


def _write_atlases(folder: Path, rest: Rest, diffusion: Diffusion, mask_grid: Grid) -> None:
    save(folder / "gray_matter_mask.nii.gz", mask_grid.labels(mask_grid.innermost(MASK_VOLUME)))
    parcels = rest.grid.labels(rest.brain, rest.parcels)
    save(folder / "template_cambridge_basc_multiscale_asym_scale122.nii.gz", parcels)
    rows = [f"{region + 1}\t{NETWORKS[code]}\n" for region, code in enumerate(rest.networks)]
    save(folder / "basc122_networks.tsv", "".join(["region\tnetwork\n", *rows]))
    tracts = diffusion.grid.labels(diffusion.white, diffusion.tracts)
    save(folder / "JHU-ICBM-labels-1mm.nii.gz", tracts)
    names = ["Unclassified", *(f"Simulated tract {index + 1}" for index in range(TRACTS))]
    labels = "".join(f'<label index="{i}">{name}</label>\n' for i, name in enumerate(names))
    header = "<header><type>Label</type></header>"
    save(folder / "JHU-labels.xml", f"<atlas>\n{header}\n<data>\n{labels}</data>\n</atlas>\n")
