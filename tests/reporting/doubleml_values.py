"""Prints DOUBLEML in test_sensitivity.py. Needs doubleml and statsmodels; tmlekit is not used."""

from pathlib import Path
from pprint import pprint

import doubleml
import pandas as pd
import statsmodels.api as sm
from sklearn.dummy import DummyClassifier, DummyRegressor

data = pd.read_csv(Path(__file__).parents[1] / "reference" / "point.csv")
covariates = ["w1", "w2", "w3"]
features = sm.add_constant(data[["a", *covariates]])
outcome = sm.OLS(data["days"], features).fit()
predictions = {
    "ml_g0": outcome.predict(features.assign(a=0)),
    "ml_g1": outcome.predict(features.assign(a=1)),
    "ml_m": sm.Logit(data["a"], features.drop(columns="a")).fit(disp=0, tol=1e-12).predict(),
}
values = {}
for label, score in {"ate": "ATE", "att": "ATTE"}.items():
    model = doubleml.DoubleMLIRM(
        doubleml.DoubleMLData(data, "days", "a", covariates),
        DummyRegressor(),
        DummyClassifier(),
        score=score,
        ps_processor_config=doubleml.utils.PSProcessorConfig(clipping_threshold=1e-12),
    )
    model.fit(external_predictions={"a": {name: pd.DataFrame(v).to_numpy() for name, v in predictions.items()}})
    # DoubleML's limits are one-sided.
    found = model.sensitivity_analysis(cf_y=0.04, cf_d=0.07, rho=0.8, level=0.975).sensitivity_params
    bounds = [found[kind][end][0].item() for kind in ("theta", "ci") for end in ("lower", "upper")]
    values[label] = {"bounds": bounds, "robustness": found["rv"][0].item()}
pprint(values)
