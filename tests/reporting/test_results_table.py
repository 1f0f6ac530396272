"""The table of results, against counts from the file."""

import numpy as np
import pandas as pd
import pytest

import tmlekit as tk
import tmlekit_simulations as sim
from tests.cli.conftest import program  # noqa: F401  # a fixture

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")
GLM = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1)
ROLES = {"treatment": "a", "covariates": ["w", "sex"]}


def cohort():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"w": rng.normal(size=400), "sex": rng.choice(["F", "M"], 400)})
    data["a"] = (data.w + rng.normal(size=400) > 0) * 1
    data["y"] = np.where(rng.random(400) < 0.1, np.nan, data.w + rng.normal(size=400) > 0.5)
    data["score"], data["years"] = 50 + data.w + rng.normal(size=400), rng.exponential(3, 400)
    return data.assign(status=rng.choice([0, 1], 400), rare=(data.index % 100 == 0) * 1)


def test_events_people_and_both_estimates():
    data = cohort()
    result = GLM.fit(data, outcome="y", **ROLES, estimands={"ate": "ate", "by": tk.Subgroups("sex")})
    table = result.results_table().set_index("Estimand")
    for label, rows in [("ate", data), ("by[sex=F]", data[data.sex == "F"])]:
        for arm, own in rows.groupby("a").y:
            assert table.loc[label, f"a = {arm}"] == f"{own.sum():.0f} / {own.count()} ({own.mean():.1%})"
        crude = 100 * rows.groupby("a").y.mean().diff().iloc[1]
        assert table.loc[label, "Unadjusted (95% CI)"].startswith(f"{crude:.1f} (")
        assert table.loc[label, "Adjusted (95% CI)"].startswith(f"{100 * result[label].estimate:.1f} (")
    assert set(table["Unit"]) == {"percentage points"}


@pytest.mark.skipif(not hasattr(tk, "TimeToEvent"), reason="needs its plugin")
def test_several_outcomes_of_mixed_kinds_and_a_few_events():
    data = cohort()
    outcomes = {"score": "score", "death": tk.TimeToEvent("years", "status", [2]), "rare": "rare"}
    result = GLM.fit(data, outcomes=outcomes, **ROLES)
    cells, treated = result.results_table().set_index("Outcome")["a = 1"], data[data.a == 1]
    assert cells["score"] == f"{treated.score.mean():.2f} ({treated.score.std():.2f}), n = {len(treated)}"
    assert cells["death"].startswith(f"{(treated.status[treated.years <= 2]).sum()} / {len(treated)} ")
    assert "fewer than 5 /" in result.results_table().to_string()
    assert "fewer than" not in result.results_table(include_rows=True).to_string()


def test_both_tables_from_the_command_line(program):  # noqa: F811
    flags = "--outcome y --treatment a --covariates w,sex"
    assert program.run(cohort(), f"{flags} --baseline-table one.csv --results-table two.docx").exit_code == 0
    expected = GLM.fit(cohort(), outcome="y", **ROLES).baseline_table()
    assert pd.read_csv("one.csv").iloc[1:, 3].tolist() == expected.iloc[1:, 3].tolist()
    assert (program.folder / "two.docx").stat().st_size > 0
    assert ".docx" in program.error(cohort(), f"{flags} --results-table two.pdf")


def test_a_studys_table_laid_out_wide():
    estimators = {"tmle": GLM, "aipw": GLM.replace(method="aipw")}
    scenarios = sim.grid("continuous", effect=[2, 1])
    runs = sim.Study(scenarios=scenarios, estimators=estimators, sizes=[100], replicates=3).run(n_jobs=1)
    wide, long = runs.to_frame(["bias"], wide=True), runs.to_frame(["bias"])
    assert list(wide) == ["scenario", "effect", "size", "estimand", "tmle: bias", "aipw: bias"]
    assert set(wide["scenario"]) == {"continuous"} and wide["effect"].unique().tolist() == [2, 1]
    assert wide["aipw: bias"].tolist() == long.query("estimator == 'aipw'")["bias"].tolist()
    assert "| effect |" in runs.table("markdown", wide=True)
