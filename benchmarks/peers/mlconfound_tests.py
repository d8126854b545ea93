"""Run mlconfound on saved studies; print each one's p-value and seconds. Usage: FILE DRAWS."""

import json
import sys
import time
import warnings
from pathlib import Path

warnings.simplefilter("ignore")

import numpy as np  # noqa: E402
from mlconfound.stats import full_confound_test, partial_confound_test  # noqa: E402

TESTS = {"partial": partial_confound_test, "full": full_confound_test}

results = []
for seed, study in enumerate(json.loads(Path(sys.argv[1]).read_text())):
    start = time.process_time()
    result = TESTS[study["test"]](
        *(np.array(study[key]) for key in ("target", "score", "confound")),
        num_perms=int(sys.argv[2]),
        cat_y=study["classes"],
        cat_c=study["categories"],
        random_state=seed,
        progress=False,
        n_jobs=1,
    )
    results.append([float(result.p), time.process_time() - start])
print(json.dumps(results))
