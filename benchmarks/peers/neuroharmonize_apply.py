"""Learn ComBat on the training rows, apply it to the rest, and print the seconds."""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from neuroHarmonize import harmonizationApply, harmonizationLearn

folder = Path(sys.argv[1])
saved = np.load(folder / "input.npz")
maps, count = saved["maps"], int(saved["train"])
covariates = pd.DataFrame({"SITE": saved["site"], "tiv": saved["tiv"]})
start = time.process_time()
model, train = harmonizationLearn(maps[:count], covariates[:count])
held = harmonizationApply(maps[count:], covariates[count:].reset_index(drop=True), model)
seconds = time.process_time() - start
np.save(folder / "output.npy", np.vstack([train, held]))
print(seconds)
