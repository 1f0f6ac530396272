import csv
import io
import json
import runpy
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import tmlekit as tk
from tables import RHC, ROOT, confounded, glms, needs_rhc, t40
from tmlekit.cli import main
from tmlekit.cli.flags import sections

ROLES = "--outcome y --treatment a --covariates w"


@pytest.mark.needs("mediation", "sites")
def test_every_option_has_a_flag():
    assert set(sections()["estimator"]) == set(tk.TMLE.model_fields)
    assert set(sections()["file"]) == set(tk.FileOptions.model_fields)
    assert set(tk.Analysis.model_fields) - set(sections()["analysis"]) == {"keep_models"}


def test_help_loads_no_heavy_library():
    script = (
        "import sys; from tmlekit.cli import main; main(['estimate', '-h'], standalone_mode=False); "
        "assert not {'pandas', 'scipy', 'pyarrow'} & sys.modules.keys()"
    )
    assert b"--covariates" in subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout


# T40 with y = 100.5 + 50 y has an ATE of 15, and a tidy table gives the same from any of these.
TIDY = "y,a,wé\n" + "".join(
    f"{100.5 + 50 * y},{['no', 'yes'][a]},{['None', 'Métastase'][w]}\n" for w, a, y in t40().values
)
EXPORTS = {
    "semicolons": TIDY.replace(",", ";"),
    "tabs": TIDY.replace(",", "\t"),
    "decimal commas": TIDY.replace(",", ";").replace(".", ","),
    "byte order mark": "\ufeff" + TIDY,
    "windows line ends": TIDY.replace("\n", "\r\n"),
    "title rows": "Study 12\nExported today,,\n\n" + TIDY,
    "empty rows": TIDY.replace("None\n", "None\n\n,,\n"),
    "headers": TIDY.replace("y,a,wé", " Y ,A,WÉ "),
    "labels": TIDY.replace("yes", " YES ", 3).replace("Métastase", "métastase ", 4),
}


@pytest.mark.parametrize("content", EXPORTS.values(), ids=EXPORTS)
def test_a_messy_export_gives_the_known_effect(program, content):
    printed = program.json(content, "--outcome y --treatment a --covariates wé --outcome-kind continuous")
    assert printed["estimates"]["ate"]["estimate"] == pytest.approx(15)
    assert (printed["data"]["rows"], printed["data"]["covariate_gaps"]) == (40, {})


@pytest.mark.parametrize("gap", ["NA", ".", "", "-99"])
def test_missing_outcomes_are_kept(program, gap):
    content = t40().to_csv(index=False) + f"1,1,{gap}\n" * 10
    printed = program.json(content, f"{ROLES} --missing y=-99")
    expected = glms().fit(
        pd.read_csv(io.StringIO(content), na_values=gap), outcome="y", treatment="a", covariates=["w"]
    )
    assert printed["estimates"]["ate"]["ci"] == pytest.approx(expected["ate"].ci)
    assert printed["data"]["unobserved"] == 10


@pytest.mark.filterwarnings("ignore::tmlekit.PositivityWarning")
def test_flags_reach_the_estimator_and_the_fit(program):
    data = confounded(200).assign(size=np.arange(200) % 3 + 1, site=[*range(49), "49b"] * 4)
    data["a"] = data["a"].map({0: "Usual care", 1: "Drug"})
    printed = program.json(
        data,
        "--outcome y --treatment a --covariates w --covariates x --reference 'usual care' --estimands ate,ATT "
        "--weights size --cluster site --outcome-bounds -20 20 --folds 3 --repeats 2 --seed 5 --n-jobs 1 "
        "--fluctuation covariate --propensity-bound 0.2 --prediction-clip 0.01 --confidence-level 0.9 --no-progress "
        """--outcome-learner '{name = "subset", learner = "glm", covariates = ["w"]}'""",
    )
    expected = glms(
        outcome_learner={"name": "subset", "learner": "glm", "covariates": ["w"]},
        folds=3,
        repeats=2,
        seed=5,
        fluctuation="covariate",
        propensity_bound=0.2,
        prediction_clip=0.01,
        confidence_level=0.9,
    ).fit(
        data,
        outcome="y",
        treatment="a",
        covariates=["w", "x"],
        reference="Usual care",
        estimands=["ate", "att"],
        weights="size",
        cluster="site",
        outcome_bounds=(-20, 20),
    )
    assert printed["estimates"]["ate"]["ci"] == pytest.approx(expected["ate"].ci)
    assert printed["estimates"]["ATT"]["ci"] == pytest.approx(expected["att"].ci)


def test_patterns_pass_over_other_roles_and_exclusions(program):
    data = t40().assign(id=range(40), lab_1=1, lab_2=2, lab_date=3, chance=0.5, **{"dose, mg": 4})
    known = """--propensity-learner '{name = "known", propensity = "chance"}'"""
    printed = program.json(data, f"{ROLES} --covariates '*' --exclude 'ID,*date' {known}")
    assert printed["analysis"]["covariates"] == ["w", "lab_1", "lab_2", "dose, mg"]
    printed = program.json(data, "--outcome y --treatment a --covariates 'dose, mg' --covariates 'lab_?'")
    assert printed["analysis"]["covariates"] == ["dose, mg", "lab_1", "lab_2"]
    assert program.json(data, "--outcome y --treatment a --covariates ''")["estimates"]["ate"][
        "estimate"
    ] == pytest.approx(14 / 20 - 5 / 20)


def test_flags_override_the_analysis_file(program):
    toml = """version = 1
        [file]
        missing = {y = [9]}
        [analysis]
        outcome = "y"
        treatment = "a"
        covariates = ["w"]
        estimands = ["rr"]
        [estimator]
        seed = 3
        link = "identity"
    """
    printed = program.json(t40(), "--seed 4", toml)
    assert printed["estimates"]["rr"]["estimate"] == pytest.approx(2)
    assert (printed["settings"]["seed"], printed["settings"]["link"]) == (4, "identity")


def test_json_is_strict_and_warnings_come_once_on_stderr(program):
    data = t40().assign(y=lambda table: table.y * table.a)
    run = program.run(data, f"{ROLES} --estimands ate,rr --format json")
    printed = json.loads(run.stdout, parse_constant=pytest.fail)
    assert printed["estimates"]["rr"]["ci"] == [None, None]
    assert printed["versions"]["tmlekit"] == tk.__version__
    assert len(run.stderr.splitlines()) == len(printed["warnings"]) > 0
    assert all(line.startswith("Warning: ") for line in run.stderr.splitlines())
    assert "warning" not in program.run(data, ROLES).stdout.lower()


@pytest.mark.parametrize("name", ["<script>alert(1)</script>", "=1+1", "a$b_c$", "dose (mg/kg)"])
def test_names_stay_text_in_tables(program, name):
    data = t40().rename(columns={"w": name})
    flags = (
        f"""--outcome y --treatment a --covariates '{name}' --subgroups '{name}' --estimands '{{"{name}" = "ate"}}'"""
    )
    rows = list(csv.DictReader(io.StringIO(program.run(data, f"{flags} --format csv").stdout)))
    assert rows[0]["estimand"] == "'" * name.startswith("=") + name
    assert [float(row["estimate"]) for row in rows[:3]] == pytest.approx([0.3, 0.2, 0.4])
    latex = program.run(data, f"{flags} --format latex").stdout
    assert "0.3000" in latex
    assert not set("<>$_") & set(latex.replace("$-$", "").replace(r"\$", "").replace(r"\_", ""))


def test_simultaneous_intervals_are_wider(program):
    entry = program.json(t40(), f"{ROLES} --estimands ate,att --simultaneous")["estimates"]["ate"]
    assert entry["simultaneous_ci"][0] < entry["ci"][0] < entry["ci"][1] < entry["simultaneous_ci"][1]
    assert "simultaneous 95% interval" in program.run(t40(), f"{ROLES} --simultaneous").stdout


def test_the_report_and_the_saved_result_keep_the_readers_warnings(program):
    run = program.run(EXPORTS["labels"], "--outcome y --treatment a --covariates wé --report r.html --save r.tmle")
    assert run.exit_code == 0
    page = (program.folder / "r.html").read_text(encoding="utf-8")
    assert "several spellings of a level" in page and "métastase" not in page
    loaded = tk.load(program.folder / "r.tmle")
    assert loaded["ate"].estimate == pytest.approx(15)
    assert run.stderr.count("Warning:") == len(loaded.warnings)


T40 = t40().to_csv(index=False)


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        (T40, "--outcome y --treatment a", "with --covariates"),
        (T40, f"{ROLES},ww", "no column 'ww' in t.csv (column names in row 1). Did you mean 'w'?"),
        (T40, f"{ROLES},Y", "given as a covariate and as the outcome"),
        (T40, f"{ROLES} --exclude 'z*'", "fits the pattern 'z*'"),
        (T40, f"{ROLES} --weights w,y", "--weights takes one column"),
        (T40, f"{ROLES} --folds many", "folds"),
        (T40, f"{ROLES} --outcome-learner gml", "'glm'"),
        (T40, f"{ROLES} --link '{{name: 1}}'", "not a TOML table"),
        (T40, f"{ROLES} --time w", "needs --id, --time"),
        (T40, f"{ROLES} --report nowhere/r.html", "no folder"),
        (T40, f"{ROLES} --report r.pdf", "must end in .html"),
        (T40, f"{ROLES} --save ./t.csv", "already uses"),
        ("Title\n\n" + T40 + "\n1,,1\n", ROLES, "a gap in 1 row (at row 45)"),
        (t40().assign(a=lambda table: table.a + 1), ROLES, "by --reference."),
        (confounded(50).assign(a=np.arange(50)), ROLES, "--shift 1, or pass --treatment-kind discrete"),
        (confounded(900).astype(object).replace(confounded(900).w[7], "n.d."), ROLES, "'n.d.' (row 9)"),
        (TIDY.encode("cp1252"), ROLES, "--encoding cp1252"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 60 else "",
)
def test_an_error_is_one_message_in_the_users_terms(program, content, flags, cause):
    assert cause in program.error(content, flags)


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ("[analysis]", "must begin with the line: version = 1"),
        ("version = 2", "Upgrade"),
        ("version = 1\nfolds = 2", "belongs under [estimator]"),
        ("version = 1\n[analysis]\nwieghts = 'w'", "Did you mean 'weights'?"),
        ("version = 1\n[analysis", "not a TOML file"),
        ("version = 1\n[analysis]\nid = 'w'\ntime = 'w'\nsurvival = 'no'", "true or false"),
    ],
)
def test_a_faulty_analysis_file(program, toml, cause):
    assert cause in program.error(T40, ROLES, toml)


def test_the_example_is_what_its_script_makes_and_its_effect_is_found(program):
    shipped = ROOT / "examples" / "cohort.csv"
    table, truth = runpy.run_path(str(shipped.with_name("make_cohort.py")))["cohort"](2_000, seed=1)
    pd.testing.assert_frame_equal(pd.read_csv(shipped), table, check_dtype=False)
    found = program.json(table, "", shipped.with_name("cohort.toml").read_text())["estimates"]["ate"]
    assert abs(found["estimate"] - truth["cardiac_event"]) < 3 * found["std_error"]


@needs_rhc
def test_the_published_rhc_file_goes_to_a_report(tmp_path):
    flags = "--outcome dth30 --treatment swang1 --covariates * --exclude X,ptid,*dte,death,t3d30 --format json"
    flags += " --outcome-learner glm --propensity-learner glm --folds 1"
    rest = ["--reference", "No RHC", "--report", str(tmp_path / "rhc.html")]
    run = CliRunner().invoke(main, ["estimate", str(RHC / "rhc_raw.csv.gz"), *flags.split(), *rest])
    printed = json.loads(run.stdout)
    assert 0.02 < printed["estimates"]["ate"]["estimate"] < 0.06
    assert (printed["data"]["rows"], set(printed["data"]["covariate_gaps"])) == (5735, {"cat2", "adld3p", "urin1"})
    assert "No RHC" in (tmp_path / "rhc.html").read_text(encoding="utf-8")
