"""The version of each method, so that a corrected one is never served from an old result."""

from confrun.keys import fingerprint

METHODS = {
    # What `extract` reads: each kind of features, and the columns under `derive`.
    "table": 4,
    "voxels": 1,
    "regions": 1,
    "surface": 1,
    "freesurfer": 2,
    "cat12_regions": 1,
    "connectivity": 1,
    "task": 1,
    "diffusion": 1,
    "derive": 3,
    # Parts of it that only some entries use, so that the others are not read again.
    "regional_files": 2,
    "shells": 2,
    "analyze": 2,
    # What is decided once people are read. A new version reuses the saved people.
    "exclusion": 3,
    "connectivity_flags": 2,
    "region_centres": 2,
    "repetition_time": 2,
    "warp_check": 2,
    # The other stages.
    "match": 2,
    "fit": 4,
    "permute": 4,
    "report": 5,
    "predict": 4,
    "audit": 5,
}
"""Raise one, once for a release, if the same settings and inputs may give another result."""


def method_key(method: str, *parts: object) -> str:
    """Hash `parts` with the method's version. A first version adds nothing to them."""
    version = METHODS[method]
    return fingerprint(*parts) if version == 1 else fingerprint([method, version], *parts)
