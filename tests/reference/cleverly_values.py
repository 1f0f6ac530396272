"""Prints cleverly's incremental means for point.csv, with main-terms GLMs and no cross-fitting."""

from pathlib import Path

import pandas as pd
from cleverly.estimators import TMLE
from cleverly.interventions import Incremental
from cleverly.learners import GLM

data = pd.read_csv(Path(__file__).with_name("point.csv"))
estimator = TMLE(
    outcome_learner=GLM("binomial"),
    treatment_learner=GLM("binomial"),
    cross_fit=False,
    incremental=[Incremental(multiplier) for multiplier in (0.25, 2, 5)],
)
result = estimator.fit(data, outcome="event", treatment="a", covariates=["w1", "w2", "w3", "region"]).single()
for name, found in result.estimates.items():
    print(name, found.psi, found.std_error)
