"""The baseline table, held cell by cell against the file."""

import docx
import numpy as np
import pandas as pd
import pytest

import tmlekit as tk
from tests.tables import RHC, needs_rhc

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")
GLM = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1, compare_assumptions=False, imputations=2)
ROLES = {"outcome": "y", "treatment": "a", "covariates": ["age", "cost", "smokes", "region", "born"]}


def cohort(arms=2):
    rng, n = np.random.default_rng(0), 900
    data = pd.DataFrame({"age": rng.normal(60, 9, n), "cost": rng.lognormal(5, 1, n), "smokes": rng.random(n) < 0.3})
    data["region"] = rng.choice(["east", "north", "west"], n)
    data["born"] = pd.Timestamp("1950-01-01") + pd.to_timedelta(rng.integers(0, 9000, n), "D")
    data["a"] = np.minimum(rng.binomial(arms - 1, 1 / (1 + np.exp(6 - data.age / 10))), arms - 1)
    data["y"], data["w"] = data.a + data.age / 10 + rng.normal(size=n), rng.integers(1, 4, n)
    data["smokes"] = data.smokes.astype(float)
    for name in ("age", "smokes", "region"):
        data.loc[rng.random(n) < 0.1 + 0.2 * (data.y > 6.5), name] = np.nan
    return data


def expected_cells(rows, weights):
    """By (covariate, level), worked out with each row repeated as often as its weight."""
    many = rows.loc[rows.index.repeat(rows.w)] if weights else rows
    age, method = many.age.dropna(), "inverted_cdf" if weights else "linear"
    own = rows.w[rows.age.notna()] if weights else np.ones(rows.age.count())
    sd = np.sqrt(np.cov(rows.age.dropna(), aweights=own))
    low, middle, high = (tk.number(v, 3) for v in np.quantile(many.cost, [0.25, 0.5, 0.75], method=method))
    born = np.quantile(many.born.astype("datetime64[s]").astype("int64"), [0.5, 0.25, 0.75], method=method)
    cells = {
        ("age", ""): f"{age.mean():.2f} ({sd:#.3g})",
        ("cost", ""): f"{middle} [{low}, {high}]",
        ("smokes", ""): f"{rows.smokes.sum():.0f} ({many.smokes.mean():.1%})",
        ("born", ""): "{} [{}, {}]".format(*pd.to_datetime(born, unit="s").strftime("%Y-%m")),
    }
    for level, share in many.region.value_counts(normalize=True).items():
        cells["region", level] = f"{(rows.region == level).sum()} ({share:.1%})"
    for name in ("age", "smokes", "region"):
        cells[name, "(missing)"] = f"{rows[name].isna().sum()} ({rows[name].isna().mean():.1%})"
    return cells


@pytest.mark.parametrize(("arms", "weights"), [(2, None), (2, "w"), (3, None)])
def test_every_cell_is_the_files_own(arms, weights):
    data = cohort(arms)
    table = GLM.fit(data, **ROLES, weights=weights).baseline_table().set_index(["Characteristic", "Level"])
    for name, rows in [("All", data), *((f"a = {arm}", own) for arm, own in data.groupby("a"))]:
        assert table[f"{name} (n = {len(rows)})"].to_dict() == expected_cells(rows, weights)


def test_standardised_differences_before_and_after_weighting():
    data = cohort().assign(w1=lambda rows: np.log(rows.cost) + rows.a)
    result = GLM.replace(propensity_bound=0).fit(data, outcome="y", treatment="a", covariates=["w1"])
    (_, control), (_, treated) = data.assign(g=result.nuisance.fits[0].predictions.propensities[0][1]).groupby("a")
    spread = np.sqrt((treated.w1.var() + control.w1.var()) / 2)
    after = np.average(treated.w1, weights=1 / treated.g) - np.average(control.w1, weights=1 / (1 - control.g))
    line = result.baseline_table().iloc[0]
    assert line["SMD"] == f"{(treated.w1.mean() - control.w1.mean()) / spread:.3f}"
    assert line["SMD after weighting"] == f"{after / spread:.3f}"


def test_a_row_whose_treatment_was_imputed_is_in_no_arm():
    data = cohort()
    data.loc[:49, "a"] = np.nan
    table = GLM.replace(impute_treatment=True).fit(data, **ROLES).baseline_table()
    assert {"All (n = 850)", f"a = 1 (n = {(data.a == 1).sum()})"} <= {name.replace(".0", "") for name in table}


def test_a_few_people_are_withheld_unless_asked_for():
    data = cohort().dropna(ignore_index=True)
    data.loc[:1, "region"], data.loc[5, "cost"] = "Tristan da Cunha", np.nan
    result = GLM.fit(data, **ROLES)
    shared, own = result.baseline_table(), result.baseline_table(include_rows=True)
    assert "Tristan" in own.to_string() and "Tristan" not in shared.to_string()
    assert list(shared.query("Characteristic == 'region'")["Level"]).count("(other levels)") == 1
    assert len(shared.query("Characteristic == 'region'")) == 3  # one more level goes, or the total would tell
    assert "<5" in shared.query("Characteristic == 'cost'").iloc[-1].tolist()


def test_it_survives_saving_and_is_in_the_report(tmp_path):
    result = GLM.fit(cohort(), **ROLES)
    result.save(tmp_path / "result.tmle")
    loaded = tk.load(tmp_path / "result.tmle")
    pd.testing.assert_frame_equal(loaded.baseline_table(), result.baseline_table())
    loaded.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(cell in page for cell in result.baseline_table().iloc[:, 3])


def test_a_pooled_result_says_why_it_has_none():
    result = GLM.fit(cohort().dropna(), **ROLES)
    with pytest.raises(tk.DataError, match="imputed elsewhere"):
        tk.pool([result, result]).baseline_table()


def test_text_stays_text_in_every_format(tmp_path):
    frame = pd.DataFrame({"name": ["=SUM(A1)", "50% & \\x {é}\x01"], "value": [1.5, np.nan]})
    frame.attrs["note"] = "Weighted by w_1 & co."
    for suffix in ("docx", "tex", "md", "csv"):
        tk.write_table(frame, tmp_path / f"table.{suffix}")
    document = docx.Document(tmp_path / "table.docx")
    cells = [[cell.text for cell in row.cells] for row in document.tables[0].rows]
    assert cells == [["name", "value"], ["=SUM(A1)", "1.500"], ["50% & \\x {é} ", ""]]
    assert document.paragraphs[-1].text == frame.attrs["note"]
    assert pd.read_csv(tmp_path / "table.csv")["name"][0] == "'=SUM(A1)"
    assert r"w\_1 \& co." in (tmp_path / "table.tex").read_text(encoding="utf-8")
    with pytest.raises(tk.OptionError, match=r"\.docx"):
        tk.write_table(frame, tmp_path / "table.doc")


@needs_rhc
def test_raw_rhc_shows_what_was_measured():
    data = pd.read_csv(RHC / "rhc_raw.csv.gz")
    roles = {"outcome": "dth30", "treatment": "swang1", "reference": "No RHC", "event": "Yes"}
    result = GLM.fit(data, **roles, covariates=["age", "cat2", "adld3p", "urin1"])
    numbers = result.diagnostics.baseline.query("arm == ''").set_index(["covariate", "level"])
    assert numbers.loc["cat2", "mean"].to_dict() == pytest.approx(data.cat2.value_counts(normalize=True).to_dict())
    assert numbers.loc[("urin1", ""), "median"] == data.urin1.median()
    assert numbers.loc[("adld3p", ""), "measured"] == data.adld3p.count()
