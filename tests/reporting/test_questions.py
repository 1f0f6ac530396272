"""Each question's headline names its finding, and a report gives each quantity one unit."""

import html
import re
import warnings
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import expit

import tmlekit as tk
from tables import glms
from tmlekit.results.report import layout

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")

ROLES = {"outcome": "died", "treatment": "drug", "covariates": ["age", "sex"]}
POINTS = "percentage points"


def cohort(n=800):
    """The drug raises the marker and the risk, the latter most in the old."""
    rng = np.random.default_rng(0)
    age, sex, smokes = rng.normal(size=n), rng.integers(2, size=n), rng.integers(2, size=n)
    drug, dose = rng.binomial(1, expit(0.4 * age)), 5 + age / 2 + rng.normal(size=n)
    marker = drug + rng.normal(size=n)
    took, years = drug * rng.binomial(1, 0.7, n), rng.uniform(1, 3, n)
    endings = rng.exponential([np.where(drug, 4, 8), np.full(n, 12), np.full(n, 5)])
    score = drug + age / 2 + rng.normal(size=n)
    columns = {
        "died": rng.binomial(1, expit(drug * (0.8 + age) + 0.7 * marker - 1)),
        "relapsed": rng.binomial(1, expit(dose - 5)),
        "both": rng.binomial(1, 0.2 + 0.5 * drug * smokes),
        "visits": rng.poisson(years * (1 + drug)),
        "time": endings.min(axis=0),
        "status": np.array(["stroke", "death", "alive"])[endings.argmin(axis=0)],
        "grade": pd.cut(score, [-np.inf, 0, 1, np.inf], labels=["mild", "moderate", "severe"]),
        "early": rng.binomial(1, 0.3, n),
        "albumin": np.where(rng.random(n) < 0.6, np.nan, age + rng.normal(size=n)),
    }
    given = {"age": age, "sex": sex, "smokes": smokes, "drug": drug, "dose": dose, "marker": marker, "took": took}
    data = pd.DataFrame(given | columns | {"years": years, "score": score})
    return data.assign(gappy=data.died.mask(rng.random(n) < 0.2))


STROKE = {"event": "stroke", "censored": "alive", "competing": "death", "unit": "years"}
QUESTIONS = {
    "dose": lambda: {"outcome": "relapsed", "treatment": "dose", "estimands": ["dose_response"]},
    "mediation": lambda: {"mediators": ["marker"], "estimands": ["ate", "nde", "nie", "share_mediated"]},
    "projection": lambda: {"estimands": {"effect": tk.Projection("age")}},
    "msm": lambda: {"estimands": {"model": tk.MSM("a", [tk.Static(0), tk.Static(1)], {"a": [0, 1]})}},
    "gaps": lambda: {"covariates": ["age", "albumin"]},
    "competing": lambda: {
        "outcome": tk.TimeToEvent("time", "status", [1, 2, 3], **STROKE),
        "estimands": ["ate", "rmst"],
    },
    "outcomes": lambda: {"outcome": None, "outcomes": ["died", "score"]},
    "ordinal": lambda: {
        "outcome": "grade",
        "estimands": {name: tk.resolve("estimand", name) for name in ("win_probability", "win_ratio", "distribution")},
    },
    "quantiles": lambda: {"outcome": "score", "estimands": ["median"]},
    "compliers": lambda: {"estimands": {"effect": tk.Compliers("took")}},
    "change": lambda: {"outcome": tk.Change("died", before="early"), "estimands": ["att"]},
    "rate": lambda: {"outcome": tk.Rate("visits", time="years", per=100)},
    "joint": lambda: {"outcome": "both", "treatment": tk.Joint(["drug", "smokes"]), "estimands": ["interaction"]},
    "transport": lambda: {"design": tk.Transport(cohort()[["age", "sex"]].query("age > 0"))},
    "trial": lambda: {"design": tk.Trial(), "estimands": ["ate", "rr"]},
    "dropout": lambda: {"outcome": tk.LastVisit("gappy", earlier=["early"])},
    "margins": lambda: {"design": tk.Margins(lower=-0.1)},
}


@cache
def analysis(question):
    with warnings.catch_warnings(action="ignore", category=tk.TmlekitWarning):
        return glms().fit(cohort(), **ROLES | QUESTIONS[question]())


def words(page):
    return " ".join(html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", " ", page, flags=re.DOTALL)).split())


class Report:
    """The text of a report, whose figures are drawn only on request."""

    def __init__(self, result, folder, **options):
        self.figures = {}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(layout, "html_figure", self._keep)
            result.report(folder / "report.html", **options)
        self.page = (folder / "report.html").read_text(encoding="utf-8")
        self.text, self.top = words(self.page), words(self.page.partition("<nav")[0])
        self.headline = words(" ".join(re.findall(r'<p class="lead">.*?</p>', self.page.partition("<nav")[0])))

    def _keep(self, draw, caption):
        self.figures[caption] = draw
        return tk.html_paragraph(caption)

    def axis(self, start):
        ax = Figure().add_subplot()
        next(draw for caption, draw in self.figures.items() if caption.startswith(start))(ax)
        return ax


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return cache(lambda question: Report(analysis(question), tmp_path_factory.mktemp("report")))


# For each question: what its headline says, and the unit of some estimands.
EXPECTED = {
    "dose": (
        r"risk of relapsed changes with dose .* flat, p < 0.001\)\. It is estimated at [\d.]+% at",
        {"dose_response[3.9]": "%"},
    ),
    "mediation": (
        r"The direct effect of drug on died, not through marker .* indirect effect of drug on died, through marker",
        {"nde": POINTS, "nie": POINTS, "share_mediated": "%"},
    ),
    "projection": (r"effect varies with age.* percentage points at age = ", {"effect[age]": POINTS}),
    "msm": (r"the policies differ", {"model[a]": POINTS, "model[Intercept]": "%"}),
    "gaps": (r"risk of died is estimated to be [\d.]+ percentage points higher", {"ate": POINTS}),
    "competing": (
        r"by 3 years .* first have a competing event \(death\).* Time after a competing event \(death\) counts as free",
        {"ate": POINTS, "rmst": "years"},
    ),
    "ordinal": (r"chance of a higher grade, with ties as a half, is [\d.]+%", {"win_probability": "%"}),
    "quantiles": (r"the median of score is [\d.]+ against", {"median": ""}),
    "compliers": (
        r"Among compliers, an estimated [\d.]+% .* by [\d.]+ percentage points",
        {"effect": POINTS, "took: complier share[1]": "%"},
    ),
    "change": (r"If trends are parallel, .* a difference in differences", {"att": ""}),
    "rate": (
        r"rate difference \(ate\) is [\d.]+ visits per 100",
        {"ate": "visits per 100 units of years", "rr": "ratio"},
    ),
    "joint": (r"drug and smokes is above the sum .* percentage points", {"interaction[additive]": POINTS}),
    "transport": (r"for the target population .* percentage points higher", {"ate": POINTS}),
    "trial": (r"percentage points higher", {"ate": POINTS, "rr": "ratio"}),
    "dropout": (r"risk of gappy .* percentage points higher", {"ate": POINTS}),
    "margins": (r"Non-inferiority is shown: for ate above -10 percentage points", {"ate": POINTS}),
}


@pytest.mark.parametrize("question", EXPECTED)
def test_the_headline_names_the_finding(report, question):
    assert re.search(EXPECTED[question][0], report(question).headline)


@pytest.mark.parametrize("question", EXPECTED)
def test_each_quantity_has_one_unit(report, question):
    result, text = analysis(question), report(question).text
    for label, unit in EXPECTED[question][1].items():
        value = result[label].estimate * (100 if unit in ("%", POINTS) else 1)
        assert tk.unit_of(result, label).name == unit
        assert f"{label} {tk.number(value)} {unit}" in text
    assert "has no estimand" not in text
    in_percent = [label for label in result if tk.unit_of(result, label).factor == 100]
    proportions = {tk.number(result[label].estimate, digits) for label in in_percent for digits in (3, 4)}
    # The baseline table and the diagnostics hold standardised differences, which may equal an estimate by chance.
    about_estimates = re.sub(r'<section id="baseline.*(?=<section id="methods")', "", report(question).page, flags=re.S)
    assert proportions.isdisjoint(re.findall(r"-?\d+\.\d+", words(about_estimates)))


def test_several_outcomes_each_keep_their_unit(report):
    result, found = analysis("outcomes"), report("outcomes")
    assert "show an effect for died: ate and score: ate" in found.headline
    assert f"died: ate {POINTS} {tk.number(100 * result['died: ate'].estimate)}" in found.top
    assert f"score: ate {tk.number(result['score: ate'].estimate)}" in found.top


def test_a_curve_of_doses_comes_first_and_in_percent(report):
    found = report("dose")
    assert found.top.index("dose_response by dose") < found.top.index("Overlap")
    assert "clear effect" not in found.top
    assert found.axis("dose_response by").get_ylabel().endswith("(%)")


def test_a_flat_curve_is_not_called_steep():
    result = glms().fit(cohort(), **ROLES | QUESTIONS["dose"]() | {"outcome": "early"})
    assert "no clear evidence that the risk of early changes with dose" in result.sections[0].headline[0]


def test_a_share_has_an_axis_of_its_own(report):
    assert report("mediation").axis("Forest plot of share_mediated.").get_xlabel().endswith("(%)")
    assert report("mediation").axis("Forest plot of ate").get_xlabel().endswith(f"({POINTS})")


def test_a_column_that_is_mostly_blank_is_named_and_marked(report):
    count = cohort().albumin.isna().sum()
    assert f"Missing data: poor. There are gaps in albumin ({count / 800:.1%} of rows)" in report("gaps").top
    assert f"albumin {count} {count / 800:.1%} imputed" in report("gaps").text


def test_one_gap_is_one_row_to_the_analyst_alone(tmp_path):
    data = cohort()
    result = glms(imputer="indicator").fit(data.assign(age=data.age.mask(data.index == 3)), **ROLES)
    assert "gaps in age (one row)" in Report(result, tmp_path, include_rows=True).top
    shared = Report(result, tmp_path)
    assert "gaps in age (fewer than 5 rows)" in shared.top
    assert "age fewer than 5 filled and marked" in shared.text


def test_censoring_is_no_fault_and_the_arms_come_first(report):
    found = report("competing")
    assert re.search(r"Censoring\. 3\d\.\d% of rows were censored .* Missing data\. No value", found.top)
    assert next(iter(found.figures)).startswith("The cumulative risk")
    assert f"{POINTS} 3 years" in found.text
    curves = found.axis("The cumulative risk").get_lines()
    assert len({curve.get_linestyle() for curve in curves}) == len({curve.get_marker() for curve in curves}) == 2


@pytest.mark.parametrize("steps", [2, 3])
def test_time_lost_over_steps_is_a_time_though_it_is_a_sum_of_risks(steps, tmp_path):
    data = cohort().assign(first=lambda rows: rows.early, second=lambda rows: rows.early | rows.both)
    data["third"] = data.second | data.died
    roles = ROLES | {"outcome": ["first", "second", "third"][:steps]}
    result = glms().fit(data, **roles, estimands=["time_lost", "rmst", "ate"])
    assert [tk.unit_of(result, label).name for label in result] == ["steps", "steps", POINTS]
    assert "the mean time lost to the event differs by" in Report(result, tmp_path).headline


def test_a_table_may_state_its_unit(tmp_path):
    table = tk.SectionTable(["estimate"], [[0.25]], unit_of=tk.Unit(POINTS, 100))
    replace(analysis("margins"), fixed_sections=(tk.Section("Own", [table]),)).save(tmp_path / "own.tmle")
    assert f"25.00 {POINTS}" in Report(tk.load(tmp_path / "own.tmle"), tmp_path).text


def test_a_plugin_states_its_unit_and_a_saved_result_keeps_it(tmp_path):
    class PerThousand:
        def plan(self, planner):
            treated, untreated = ((1000 * planner.mean(tk.Static(a))).in_unit("per 1,000") for a in (1, 0))
            return {"stated": treated - untreated, "unstated": 1000 * planner.formula("ate")}

    glms().fit(cohort(), **ROLES, estimands={"own": PerThousand()}).save(tmp_path / "own.tmle")
    loaded = tk.load(tmp_path / "own.tmle")
    assert [tk.unit_of(loaded, label) for label in loaded] == [tk.Unit("per 1,000"), tk.Unit()]
