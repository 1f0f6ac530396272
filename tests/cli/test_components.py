"""Components that the command line has never heard of, from flags and analysis files."""

import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import tmlekit as tk
import tmlekit_plugins.questions
from tmlekit.cli import main
from tmlekit.cli.request import Request

QUESTIONS = Path(tmlekit_plugins.questions.__file__).parent
ROLES = "--outcome y --treatment a"


def table():
    rng = np.random.default_rng(0)
    w, a = rng.normal(size=120), rng.integers(2, size=120)
    before = w + rng.normal(size=120)
    columns = {"w": w, "a": np.array(["No", "Yes"])[a], "Before": before, "y": before + a + rng.normal(size=120)}
    return pd.DataFrame(columns | {"Centre": rng.integers(1, 4, size=120), "sex": ["Male", "Female"] * 60})


class Gain(tk.Layout):
    after: tk.ColumnName
    before: tk.ColumnName
    """The outcome at the start."""

    @property
    def column(self):
        return self.after

    def arrange(self, roles, arguments):
        return replace(roles, also_read=(*roles.also_read, self.before))


class Study(tk.Layout):
    centres: tuple[tk.GroupColumn, ...] = ()
    chosen: Annotated[Any, tk.Refers("level", of="centres")] = None
    target: tk.SecondTable = None
    target_weights: Annotated[Any, tk.Refers("column", of="target")] = None
    default_estimands: ClassVar = {"own": "att"}


@dataclass(frozen=True)
class Beyond:
    other: tk.AnyEstimand = "natural"
    level: tk.TreatmentLevel = None
    """Who is compared."""

    def plan(self, planner):
        return tk.Difference(tk.Static(self.level), self.other).plan(planner)


class Plugin:
    @tk.hookimpl
    def tmlekit_layouts(self):
        return {"gain": Gain, "study": Study}

    @tk.hookimpl
    def tmlekit_estimands(self):
        return {"beyond": Beyond}

    @tk.hookimpl
    def tmlekit_forms(self):
        yield tk.Flag("started_at", "COLUMN", f"{__name__}:Gain", role="outcome", option="before")
        yield tk.Flag("elsewhere", "FILE", f"{__name__}:Study", option="target")
        yield tk.ShortForm("beyond", f"{__name__}:Beyond", ("level",))

    @tk.hookimpl
    def tmlekit_json(self, finished):
        return {"data": {"counted": finished.result.nuisance.sample.size}}


@pytest.fixture
def plugin():
    tk.register(Plugin, "stranger")
    yield
    tk.unregister("stranger")


def prepared(folder, file=None, **analysis):
    table().to_csv(folder / "t.csv", index=False)
    roles = {} if "outcomes" in analysis else {"outcome": "y"}
    analysis = roles | {"treatment": "a", "covariates": "*"} | analysis
    return tk.prepare_analysis(Request(folder / "t.csv", None, analysis, {}, file or {}))


def test_a_layouts_columns_are_read_and_are_no_covariates(plugin, tmp_path):
    found = prepared(
        tmp_path,
        outcome={"name": "gain", "after": "Y", "before": "before"},
        design=[{"name": "study", "centres": ["cent*"], "chosen": 2}],
    )
    assert found.arguments["covariates"] == ["w", "sex"]
    assert found.arguments["outcome"] == Gain(after="Y", before="before")
    assert found.data["before"].to_numpy() == pytest.approx(table()["Before"])
    (study,) = found.arguments["design"]
    assert study.centres == ("Centre",)
    assert found.data["Centre"].dtype == "category"
    assert (found.data["Centre"] == study.chosen).sum() == (table()["Centre"] == 2).sum()


@pytest.mark.parametrize("design", ["study", "'{name=\"study\"}'", "'[\"study\"]'", "'[{name=\"study\"}]'"])
def test_a_design_brings_its_default_estimands(plugin, program, design):
    printed = program.json(table(), f"{ROLES} --covariates w,sex --design {design} --subgroups sex")
    assert next(iter(printed["estimates"])) == "own"
    assert (printed["data"]["counted"], printed["data"]["rows"]) == (120, 120)


def test_a_plain_flag_has_its_fields_help_and_makes_the_layout(plugin, program):
    assert "The outcome at the start." in CliRunner().invoke(main, ["estimate", "-h"]).stdout
    asked = program.json(table(), f"{ROLES} --covariates '*' --exclude centre --started-at 'bef*'")["analysis"]
    assert (asked["outcome"], asked["started_at"], asked["covariates"]) == ("y", "Before", ["w", "sex"])
    assert "no column 'befor'" in program.error(table(), f"{ROLES} --covariates w --started-at befor")


@pytest.mark.parametrize("written", ['name="beyond", level="YES"', 'beyond="yes"'])
def test_an_estimands_levels_and_policies(plugin, program, written):
    flags = f"""{ROLES} --covariates w --estimands '{{ate="ate", own={{{written}, other={{static="no"}}}}}}'"""
    estimates = program.json(table(), flags)["estimates"]
    assert estimates["own"]["estimate"] == pytest.approx(estimates["ate"]["estimate"])


def test_a_second_table_is_read_like_the_first(plugin, tmp_path):
    (tmp_path / "b.csv").write_text("Title\n\nW;Sex;wt;other\n1,5;MALE;2;x\n-99;female;3;y\n")
    design = {"name": "study", "target": str(tmp_path / "b.csv"), "target_weights": "wt"}
    found = prepared(tmp_path, {"missing": {"w": ["-99"], "y": ["0"]}}, covariates="w,sex", design=design)
    target = found.arguments["design"][0].target
    assert target.fillna({"w": 0}).to_dict("list") == {"w": [1.5, 0], "sex": ["Male", "Female"], "wt": [2, 3]}


@pytest.mark.parametrize("entry", ['elsewhere = "b.csv"', 'design = {name = "study", target = {path = "b.csv"}}'])
def test_a_second_table_lies_beside_the_analysis_file_and_is_never_overwritten(plugin, program, entry):
    (program.folder / "plan").mkdir()
    table().to_csv(program.folder / "plan/b.csv")
    (program.folder / "plan/a.toml").write_text(f"version = 1\n[analysis]\n{entry}")
    flags = f"{ROLES} --covariates w --analysis plan/a.toml"
    assert list(program.json(table(), flags)["estimates"]) == ["own"]
    assert "b.csv" in program.error(table(), f"{flags} --save plan/b.csv")


def test_an_empty_list_of_columns_asks_for_no_layout(program):
    assert list(program.json(table(), f"{ROLES} --covariates w --mediators ''")["estimates"]) == ["ate"]


def test_a_misspelt_option_is_named(plugin, program):
    flags = f"""{ROLES} --covariates w --design '{{name="study", targt="b.csv"}}'"""
    assert "no option 'targt'. Did you mean 'target'?" in program.error(table(), flags)


def test_several_outcomes_are_no_covariates(tmp_path):
    arguments = prepared(tmp_path, outcomes="y,bef*").arguments
    assert (arguments["outcomes"], arguments["covariates"]) == (["y", "Before"], ["w", "Centre", "sex"])


@pytest.fixture
def without(request):
    """Takes built-in questions out of the registry for one test."""

    def remove(name):
        registry, module = tk.get_registry(), import_module(f"tmlekit_plugins.questions.{name}")
        key, source = registry.manager.get_name(module), registry.find("estimand", "ate").source
        registry.remove(key)
        request.addfinalizer(lambda: registry.add(module, source, key.partition(":")[2]))

    return remove


def test_a_renamed_copy_of_a_question_is_used_in_the_same_way(program, without, monkeypatch, request):
    flags = f"""{ROLES} --covariates w --mediators before --policies '{{mixed={{cross_world=["yes", "no"]}}}}'"""
    expected = program.json(table(), flags)
    shutil.copytree(QUESTIONS / "mediation", program.folder / "pathways")
    monkeypatch.syspath_prepend(program.folder)
    without("mediation")
    assert "--mediators" in program.error(table(), flags)
    assert list(program.json(table(), f"{ROLES} --covariates w")["estimates"]) == ["ate"]
    tk.register(import_module("pathways"), "pathways")
    request.addfinalizer(lambda: tk.unregister("pathways"))
    printed = program.json(table(), flags)
    assert list(printed["estimates"]) == ["ate", "nde", "nie", "mixed"]
    assert all(printed[key] == expected[key] for key in ("estimates", "sections", "analysis"))


@pytest.mark.parametrize("name", ["effects", "msm", "projections", "sites", "time_to_event"])
def test_the_command_works_without_any_one_question(program, without, name):
    expected = program.json(table(), f"{ROLES} --covariates w")["estimates"]
    without(name)
    assert program.json(table(), f"{ROLES} --covariates w")["estimates"] == expected


def test_every_flag_has_help():
    command = main.get_command(None, "estimate")
    assert [option.name for option in command.params[1:] if not option.help] == []


def test_the_questions_declare_their_flags_without_a_heavy_library():
    script = (
        "import sys; from tmlekit.cli.flags import sections; sections(); "
        "print({'numpy', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
