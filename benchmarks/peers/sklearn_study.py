"""A table study as a skilled user would script it: sklearn_study.py FOLDER DRAWS LOGISTIC_DRAWS

Nested cross-validation of ridge (age) and logistic regression (sex) over confrun's default grids.
Each fold is prepared once, ridge takes all shuffles as one multi-output target, and the logistic
path is warm-started. It prints the scores, and the seconds that the logistic shuffles took.
"""

import json
import sys
import time

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import KFold, StratifiedKFold

folder, draws, logistic_draws = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
people = pd.read_csv(f"{folder}/participants.tsv", sep="\t", index_col=0)
X = pd.read_csv(f"{folder}/features.tsv", sep="\t", index_col=0).loc[people.index].to_numpy()
age, sex = people["age"].to_numpy(float), (people["sex"] == "M").to_numpy()
ALPHAS, CS = X.shape[1] * np.logspace(3, -4, 15), np.logspace(-2, 3, 11) / X.shape[1]
random = np.random.default_rng(0)


def prepared(train, test):
    mean, sd = X[train].mean(axis=0), X[train].std(axis=0)
    a, b = (X[rows].clip(mean - 3 * sd, mean + 3 * sd) for rows in (train, test))
    mean, sd = a.mean(axis=0), a.std(axis=0)
    return train, test, (a - mean) / sd, (b - mean) / sd


def nested_folds(splitter, y):
    for train, test in splitter(10, shuffle=True, random_state=0).split(X, y):
        inner = splitter(5, shuffle=True, random_state=0).split(train, y[train])
        yield prepared(train, test), [prepared(train[a], train[b]) for a, b in inner]


def ridge_r2(targets):
    predicted = np.empty_like(targets)
    for (train, test, a, b), inner in nested_folds(KFold, age):
        losses = np.zeros((len(ALPHAS), targets.shape[1]))
        for fit, held, c, d in inner:
            for loss, alpha in zip(losses, ALPHAS, strict=True):
                scores = Ridge(alpha).fit(c, targets[fit]).predict(d).reshape(len(d), -1)
                loss += ((scores - targets[held]) ** 2).mean(axis=0)
        best = losses.argmin(axis=0)
        for index in np.unique(best):
            model = Ridge(ALPHAS[index]).fit(a, targets[train][:, best == index])
            predicted[np.ix_(test, best == index)] = model.predict(b).reshape(len(b), -1)
    return r2_score(targets, predicted, multioutput="raw_values")


def logistic_auc(folds, y):
    aucs = []
    for (train, test, a, b), inner in folds:
        losses = np.zeros(len(CS))
        for fit, held, c, d in inner:
            model = LogisticRegression(warm_start=True, max_iter=1000)
            for index, C in enumerate(CS):
                model.C = C
                scores = d @ model.fit(c, y[fit]).coef_[0] + model.intercept_
                losses[index] += np.logaddexp(0, np.where(y[held], -scores, scores)).mean()
        model = LogisticRegression(C=CS[losses.argmin()], max_iter=1000).fit(a, y[train])
        aucs.append(roc_auc_score(y[test], model.decision_function(b)))
    return np.mean(aucs)


r2 = ridge_r2(np.column_stack([age, *(random.permutation(age) for _ in range(draws))]))[0]
sex_folds = list(nested_folds(StratifiedKFold, sex))
auc = logistic_auc(sex_folds, sex)
start = time.process_time()
for _ in range(logistic_draws):
    logistic_auc(sex_folds, random.permutation(sex))
print(json.dumps({"r2": r2, "auc": auc, "logistic_seconds": time.process_time() - start}))
