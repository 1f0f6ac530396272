import numpy as np
import pandas as pd
import pytest

import tmlekit as tk
from tables import REFERENCE, confounded, glms, t40

ROLES = "--outcome y --treatment a --covariates w"
HEAD = "version = 1\n[analysis.estimands]\n"


def worded():
    return t40().assign(a=lambda t: t.a.map({0: "placebo", 1: "drug"}), w=lambda t: t.w.map({0: "low", 1: "high"}))


# The cell means of T40 are 0.2 and 0.4 where w is low, and 0.4 and 0.8 where it is high.
@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ('{static = "Drug"}', 0.6),
        ('"natural"', 19 / 40),
        ("{stochastic = 0.5}", 0.45),
        ("{stochastic = {drug = 0.25, placebo = 0.75}}", 0.375),
        ('{dynamic = {column = "W", one_of = ["HIGH"], then = "drug", otherwise = "placebo"}}', 0.5),
        ('{recode = {placebo = "drug"}}', 0.6),
        ('{mean = {static = "placebo"}, treated_with = "drug"}', 0.35),
        ('{mean = {static = "drug"}, subgroup = {w = "high"}}', 0.8),
        ('{difference = [{static = "drug"}, "natural"]}', 0.6 - 19 / 40),
        ('{ratio = [{static = "drug"}, {static = "placebo"}]}', 2),
        ('{odds_ratio = [{static = "drug"}, {static = "placebo"}]}', 3.5),
    ],
)
def test_estimands_written_as_data_match_a_hand_calculation(program, written, expected):
    printed = program.json(worded(), f"{ROLES} --reference placebo", f"{HEAD}e = {written}")
    assert printed["estimates"]["e"]["estimate"] == pytest.approx(expected)


def test_subgroups_and_named_policies_as_flags(program):
    printed = program.json(t40(), f"{ROLES} --subgroups w")
    assert [entry["estimate"] for entry in printed["estimates"].values()] == pytest.approx([0.3, 0.2, 0.4])
    assert list(printed["heterogeneity"]) == ["ate by w"]
    printed = program.json(t40(), f"{ROLES} --policies '{{all = {{static = 1}}}}' --estimands all,ate")
    assert [entry["estimate"] for entry in printed["estimates"].values()] == pytest.approx([0.6, 0.3])


@pytest.mark.filterwarnings("ignore::tmlekit.PositivityWarning")
def test_shifts(program):
    data = confounded(300).assign(a=lambda table: table.x + table.a)
    estimands = {"shift": tk.Difference(tk.Shift(add=0.5), tk.Natural()), "e": tk.Mean(tk.Shift(add=1, upper=2))}
    expected = glms().fit(data, outcome="y", treatment="a", covariates=["w"], estimands=estimands)
    printed = program.json(data, f"{ROLES} --shift 0.5", HEAD + "e = {shift = {add = 1, upper = 2}}")
    for label in estimands:
        assert printed["estimates"][label]["ci"] == pytest.approx(expected[label].ci)


def test_a_dose_response_curve(program):
    data = confounded(300).assign(a=lambda table: table.x + table.a)
    estimands = {"e": tk.DoseResponse([0, 1]), "all": tk.DoseResponse(), "d": tk.Difference(tk.Dose(1), tk.Dose(0))}
    expected = glms().fit(data, outcome="y", treatment="a", covariates=["w"], estimands=estimands)
    written = "e = {name = 'dose_response', doses = [0, 1]}\nall = 'dose_response'\n"
    written += "d = {difference = [{name = 'dose', dose = 1}, {name = 'dose', dose = 0}]}"
    printed = program.json(data, ROLES, HEAD + written)
    assert len(expected.estimates) == 12
    for label in expected:
        assert printed["estimates"][label]["ci"] == pytest.approx(expected[label].ci)


OVER_TIME = "--outcome y1,y2 --treatment a1,a2 --covariates w --time-varying '' --time-varying l2"


def test_treatment_over_time_gives_curves(program):
    data = pd.read_csv(REFERENCE / "longitudinal.csv")
    flags = f"{OVER_TIME} --observed observed1,observed2"
    written = "ate = 'ate'\nlate = {static = [0, 1]}\nfree = {restricted_mean = {static = 1}, times = [6, 18]}"
    printed = program.json(data, flags, HEAD + written)
    expected = glms().fit(
        data,
        outcome=["y1", "y2"],
        treatment=["a1", "a2"],
        covariates=["w"],
        time_varying=[[], ["l2"]],
        observed=["observed1", "observed2"],
        estimands={"ate": "ate", "late": tk.Static([0, 1]), "free": tk.RestrictedMean(tk.Static(1), times=[6, 18])},
    )
    for label in expected:
        assert [point["estimate"] for point in printed["curves"][label]] == pytest.approx(
            expected.curve(label)["estimate"].tolist()
        )
    assert program.run(data, f"{flags} --format csv").stdout.startswith("estimand,horizon,estimate,std_error,ci_lower")
    assert "horizon" in program.run(data, flags).stdout


def visits():
    rng = np.random.default_rng(0)
    person, visit = np.repeat(np.arange(400), 2), np.tile([1, 2], 400)
    columns = {"cd4": rng.integers(100, 600, 800), "art": rng.integers(0, 2, 800), "y": rng.normal(size=800)}
    return pd.DataFrame({"person": person, "visit": visit, "w": person % 3, **columns})


@pytest.mark.parametrize("stay", [False, True])
def test_a_row_per_visit_and_a_threshold_rule(program, stay):
    def rule(history, step):
        return (history[[f"cd4_{at}" for at in range(1 if stay else step, step + 1)]] < 350).any(axis=1).astype(int)

    roles = {"id": "person", "time": "visit", "outcome": "y", "treatment": "art", "covariates": "w"}
    data, wide = tk.widen(visits(), **roles, time_varying=["cd4"], survival=False)
    expected = glms().fit(data, **wide, estimands={"e": tk.Dynamic(rule)})["e"]
    flags = " ".join(f"--{key} {name}" for key, name in roles.items()) + " --time-varying cd4 --no-survival"
    written = f"column = 'cd4_{{step}}', below = 350, then = 1, otherwise = 0, stay = {str(stay).lower()}"
    printed = program.json(visits(), flags, f"{HEAD}e = {{dynamic = {{{written}}}}}")
    assert printed["estimates"]["e"]["ci"] == pytest.approx(expected.ci)


def test_a_rule_that_says_what_a_gap_means_sees_those_that_are_imputed(program):
    data = confounded(300).assign(w=lambda table: table.w.mask(table.index % 3 == 0))
    rule = HEAD + "e = {dynamic = {column = 'w', above = 99, then = 1, otherwise = 0, if_missing = %s}}"
    treated, untreated = (program.json(data, ROLES, rule % meets)["estimates"]["e"] for meets in ("true", "false"))
    assert treated["estimate"] - untreated["estimate"] == pytest.approx(1 / 3, abs=0.15)


def test_a_rule_must_say_what_a_gap_means(program):
    data = t40().assign(z=lambda table: table.w.where(table.w == 1))
    rule = HEAD + "e = {dynamic = {column = 'z', above = 0, then = 1, otherwise = 0%s}}"
    assert "if_missing" in program.error(data, f"{ROLES},z", rule % "")
    for meets, expected in (("false", 0.5), ("true", 0.6)):
        printed = program.json(data, f"{ROLES},z", rule % f", if_missing = {meets}")
        assert printed["estimates"]["e"]["estimate"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ('"atee"', "Did you mean 'ate'?"),
        ("3", "must be a table"),
        ("{statik = 1}", "exactly one of the keys"),
        ('{static = "drugs"}', "Did you mean 'drug'?"),
        ('{mean = "natural", among = 1}', "cannot have 'among'"),
        ('{difference = ["natural"]}', "list of two"),
        ('{stochastic = "half"}', "as numbers"),
        ("{shift = {ad = 1}}", "Did you mean 'add'?"),
        ('{recode = {placbo = "drug"}}', "Did you mean 'placebo'?"),
        ('{subgroups = "y"}', "baseline covariates"),
        ('{dynamic = {column = "w", then = "drug", otherwise = "placebo"}}', "Give a condition"),
        ('{dynamic = {column = "w", one_of = ["hihg"], then = "drug", otherwise = "placebo"}}', "never 'hihg'"),
        ('{dynamic = {column = "w", above = 1, then = "drug", otherwise = "placebo"}}', "holds levels"),
        ('{dynamic = {column = "y", above = 0, then = "drug", otherwise = "placebo"}}', "known before treatment"),
    ],
)
def test_a_faulty_estimand_names_its_fault(program, written, cause):
    assert cause in program.error(worded(), f"{ROLES} --reference placebo", f"{HEAD}e = {written}")
