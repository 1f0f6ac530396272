"""What is made to be shared holds no cell of the table and no count of a few people, unless that is asked for."""

import base64
import html
import json
import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import tmlekit as tk
from tables import glms
from tmlekit._base.disclosure import withheld_lines
from tmlekit.cli import main
from tmlekit.results.report import layout
from tmlekit.results.report.balance import Balance
from tmlekit.results.report.wording import Wording

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")

SIZE = 400
# Planted cells, to the four digits that any view gives; a row's position; and counts of the three with a gap.
MARKS = ("8675309", "8.675e", "1841-03-07", "Zanzibar", "zanzibar", "73.19", "-41.27", "0.04321", "row 203", "row 195")
FEW = r"\b[1-4] (rows|observed|are at risk|were|had)|\([1-4]\)|\b0\.[2-9]% of rows|\b1\.0% of rows"
COVARIATES = ["x", "income", "born", "town", "bmi"]


def planted():
    rng = np.random.default_rng(0)
    a, x = np.arange(SIZE) % 2, rng.normal(size=SIZE)
    data = pd.DataFrame({"a": a, "x": x, "income": rng.normal(50, 10, SIZE), "bmi": rng.normal(25, 3, SIZE)})
    data["born"] = pd.Timestamp("1990-01-01") + pd.to_timedelta(rng.integers(3000, size=SIZE), "D")
    data["town"] = rng.choice(["east", "north", "west"], SIZE, p=[0.2, 0.3, 0.5])
    data["y"], data["m"], data["dose"] = a * x + rng.normal(size=SIZE), a + rng.normal(size=SIZE), 1 + rng.random(SIZE)
    data["time"], data["status"] = 1 + rng.exponential(size=SIZE), 1
    data["a2"], data["y1"] = rng.integers(2, size=SIZE), rng.binomial(1, 0.2, SIZE)
    data["y2"] = data.y1 | rng.binomial(1, 0.2, SIZE)
    data.loc[203, ["income", "born"]] = 8675309, pd.Timestamp("1841-03-07")
    data.loc[[0, 2, 4, 6, 8, 10, 11], "town"] = "Zanzibar"  # six in one arm, and one in the other
    data.loc[[20, 21], "y"], data.loc[22, "dose"] = [73.19, -41.27], 0.04321
    data.loc[30:32, "bmi"], data.loc[40:42, "y"], data.loc[50:52, ["time", "status"]] = np.nan, np.nan, [0.5, 0]
    return data


POLICIES = {"never": tk.Static([0, 0]), "once": tk.Static([1, 0]), "always": tk.Static([1, 1])}
QUESTIONS = {
    "average": {"estimands": ["ate", "att"]},
    "subgroups": {"estimands": {"ate": tk.Subgroups("y1")}, "covariates": [*COVARIATES, "y1"]},
    "projection": {"estimands": {"line": tk.Projection("x")}},
    "rule": {"estimands": {"rule": tk.Learned(depth=2, learner="glm")}},
    "mediation": {"mediators": ["m"], "estimands": ["nde", "nie"]},
    "dose": {"treatment": "dose", "estimands": {"more": tk.Difference(tk.Shift(add=0.2), tk.Natural())}},
    "time to an event": {"outcome": tk.TimeToEvent("time", "status", [2, 5.5])},
    "visits": {
        "treatment": ["a", "a2"],
        "outcome": ["y1", "y2"],
        "estimands": {"model": tk.MSM("n", POLICIES, summaries={"n": [0, 1, 2]})},
    },
}


def fit(question):
    roles = {"outcome": "y", "treatment": "a", "covariates": COVARIATES}
    estimator = glms(folds=3, imputer="indicator", compare_assumptions=False)
    if question == "conditional effects":
        return estimator.fit_effects(planted(), **roles, learner="glm")
    # A dose has no arms, so there the level is made rare among all rows.
    return estimator.fit(planted()[8 if question == "dose" else 0 :], **roles | QUESTIONS[question])


def words_of(path):
    """A page's text, with that of its figures."""
    page = path.read_text(encoding="utf-8")
    page = re.sub(r'<img src="[^,]*,([^"]*)', lambda found: f"{base64.b64decode(found[1]).decode()}<img ", page)
    return html.unescape(re.sub(r"<style.*?</style>|<[^>]*>", " ", page, flags=re.DOTALL))


def leaks(text):
    return [mark for mark in MARKS if mark in text.replace(",", "")] + [each[0] for each in re.finditer(FEW, text)]


@pytest.fixture
def quick_figures(monkeypatch):
    """Draw each figure and keep its words, but spare the slow typesetting."""
    from matplotlib.figure import Figure
    from matplotlib.text import Text

    def words(draw, caption):
        ax = Figure().add_subplot()
        draw(ax)
        texts = [child.get_text() for child in ax.get_children() if isinstance(child, Text)]
        labels = [ax.get_xlabel(), ax.get_ylabel(), *ax.get_legend_handles_labels()[1]]
        return " ".join([caption, *texts, *labels, *(tick.get_text() for tick in ax.get_yticklabels())])

    monkeypatch.setattr(layout, "html_figure", words)


@pytest.mark.parametrize("question", [*QUESTIONS, "conditional effects"])
def test_no_planted_value_is_in_a_report(question, tmp_path, quick_figures):
    fit(question).report(tmp_path / "report.html")
    assert leaks(words_of(tmp_path / "report.html")) == []


def test_they_are_there_if_rows_are_asked_for_and_a_saved_result_keeps_the_rule(tmp_path, quick_figures):
    fit("average").save(tmp_path / "result.tmle")
    result = tk.load(tmp_path / "result.tmle")
    result.report(tmp_path / "rows.html", include_rows=True)
    assert {"Zanzibar", "73.19", "-41.27", "3 rows", "(3)"} <= set(leaks(words_of(tmp_path / "rows.html")))
    result.report(tmp_path / "report.html")
    assert leaks(words_of(tmp_path / "report.html")) == []


def test_the_command_line_tells_the_analyst_and_not_the_files(tmp_path):
    data = planted()
    data.loc[10, "town"] = "zanzibar"
    data.to_csv(tmp_path / "table.csv", index=False)
    command = f"estimate {tmp_path / 'table.csv'} --outcome y --treatment a --covariates {','.join(COVARIATES)}"
    command += " --outcome-learner glm --propensity-learner glm --folds 1 --imputer indicator --format"

    def run(flags):
        ran = CliRunner().invoke(main, f"{command} {flags}".split())
        assert ran.exit_code == 0 and "Zanzibar" in ran.stderr, ran.output
        return ran.stdout

    document = json.loads(run(f"json --report {tmp_path / 'report.html'}"))
    assert document["data"]["unobserved"] is None and document["data"]["covariate_gaps"] == {"bmi": None}
    assert leaks(json.dumps(document) + words_of(tmp_path / "report.html")) == []
    assert "In column 'town'" in document["warnings"][-1]
    assert leaks("".join(map(run, ("csv", "latex", "markdown")))) == []
    document = json.loads(run("json --include-rows"))
    assert document["data"]["unobserved"] == 3 and "Zanzibar" in document["warnings"][-1]


def shown_terms(data, covariates, **roles):
    result = glms().fit(data, **{"outcome": "x", "treatment": "a", "covariates": covariates} | roles)
    return set(Balance(Wording(result)).table["covariate"])


def test_a_level_that_is_rare_in_one_arm_cannot_be_had_by_subtraction():
    assert shown_terms(planted(), ["town"]) == {"town: north", "town: west"}
    data = planted().assign(arm=np.arange(SIZE) % 3, town=lambda d: d.town.mask(d.index < 20, "east"))
    data.loc[[*range(0, 18, 3), *range(1, 19, 3), 2], "town"] = "Zanzibar"  # rare only in the third arm
    assert shown_terms(data, ["town"], treatment="arm", reference=0) == {"town: north", "town: west"}


def test_a_number_that_all_but_a_few_of_an_arm_share_is_left_out():
    rows = np.arange(SIZE)
    data = planted().assign(lacks=1 * ~np.isin(rows, [0, 2, 4, 6, 8, 1]), stays=np.where(rows == 3, 17, 2))
    assert shown_terms(data, ["lacks", "stays", "income"]) == {"income"}


def test_the_verdict_on_balance_sees_what_the_table_may_not_show():
    data = planted().assign(ward=lambda d: np.where((d.a == 1) & (d.index < 200) | (d.index == 0), "Zanzibar", "other"))
    balance = Balance(Wording(glms().fit(data, outcome="x", treatment="a", covariates=["ward", "m"])))
    assert set(balance.table["covariate"]) == {"m"} and set(balance.judged["covariate"]) == {"ward", "m"}


@given(arrays(int, st.tuples(st.integers(1, 6), st.integers(1, 3)), elements=st.integers(0, 12)))
def test_neither_a_line_shown_nor_the_rest_of_a_total_is_a_few_people(counts):
    hidden = withheld_lines(counts)
    is_exposed = np.isin(counts[hidden].sum(axis=0), range(1, 5)) & (counts.sum(axis=0) >= 5)
    assert not np.isin(counts[~hidden], range(1, 5)).any() and not is_exposed.any()
    assert hidden.any() == np.isin(counts, range(1, 5)).any()


@pytest.mark.parametrize(
    "term",
    [
        "open('{path}', 'w')",
        "np.save('{path}', x)",
        "I(`x`.to_csv('{path}'))",
        "{{__import__('os').mkdir('{path}')}}",
        'I(eval(\'open("{path}", "w")\'))',
        "I(np.lib.format.open_memmap('{path}', mode='w+'))",
        "I((lambda: open('{path}', 'w'))())",
        'I(f\'{{open("{path}", "w")}}\')',
        "I(`x`.apply('to_csv', path_or_buf='{path}'))",
    ],
)
def test_a_formula_runs_no_program(term, tmp_path):
    formula = f"a + {term.format(path=tmp_path / 'made')}"
    for make in (tk.Projection, lambda text: tk.TMLE(outcome_learner={"name": "glm", "formula": text})):
        with pytest.raises(tk.OptionError, match=r"listed functions|cannot be read"):
            make(formula)
    assert list(tmp_path.iterdir()) == []


def test_a_formula_in_a_flag_is_refused_and_listed_functions_work(tmp_path):
    planted().to_csv(tmp_path / "table.csv", index=False)
    command = ["estimate", str(tmp_path / "table.csv"), "--outcome=x", "--treatment=a", "--covariates=m,town"]

    def run(formula):
        learner = f'--outcome-learner={{name = "glm", formula = "{formula}"}}'
        return CliRunner().invoke(main, [*command, learner, "--propensity-learner=glm", "--folds=1"])

    assert "listed functions" in run(f"a + np.save('{tmp_path / 'made'}', m)").stderr
    assert not list(tmp_path.glob("made*"))
    assert run("a + np.where(m > 0, m, 0) + C(town, contr.sum) + I(`m`.clip(-1, 1) ** 2) + bs(m, df=4)").exit_code == 0
