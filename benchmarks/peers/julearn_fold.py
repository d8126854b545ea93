"""Print the seconds that julearn's PCA and SVM pipeline takes for one trial on one fold."""

import sys
import time

import numpy as np
import pandas as pd
from julearn import PipelineCreator

saved = np.load(sys.argv[1])
features = pd.DataFrame(saved["x"]).add_prefix("v").add_suffix("__:type:__continuous")
count = int(saved["train"])
creator = PipelineCreator(problem_type="classification").add("pca")
pipeline = creator.add("svm", C=100, gamma=1e-4, class_weight="balanced").to_pipeline()
start = time.perf_counter()
pipeline.fit(features[:count], saved["y"][:count]).predict(features[count:])
print(time.perf_counter() - start)
