"""Every command finds out what it cannot write before it works, and spares its inputs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import tmlekit as tk
from tables import ROOT, confounded
from tmlekit.cli import main

FLAGS = "--outcome y --treatment a --covariates w"
NO_TABLE = "not a table"  # an error about an output must come before this is read


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--save t.csv", "already uses"),
        ("--save ./x/../a.toml", "already uses"),
        ("--save link.tmle", "already uses"),
        ("--save r.html --report r.html", "already uses"),
        ("--save f.sas7bcat --catalog f.sas7bcat", "already uses"),
        ("--save t.csv/r.tmle", "Cannot write"),
        (f"--save {'r' * 300}", "too long"),
    ],
)
def test_estimate_checks_its_outputs_first(program, flags, cause):
    Path("link.tmle").symlink_to("t.csv")
    assert cause in program.error(NO_TABLE, f"{FLAGS} {flags}", "version = 1")
    assert (Path("t.csv").read_text(), Path("a.toml").read_text()) == (NO_TABLE, "version = 1")


@pytest.fixture
def locked(tmp_path):
    """A folder in which no file can be made, even by the superuser."""
    folder = Path("/proc") if sys.platform == "linux" else tmp_path / "locked"
    folder.mkdir(0o500, exist_ok=True)
    if sys.platform == "win32":
        pytest.skip("Windows ignores a folder's mode")
    return folder


def test_a_folder_that_cannot_be_written_is_found_first(program, locked):
    assert "Cannot write" in program.error(NO_TABLE, f"{FLAGS} --save {locked}/r.tmle")
    run = CliRunner().invoke(main, ["new-plugin", "mine", "--directory", str(locked / "mine")])
    assert (run.exit_code, "Cannot write" in run.stderr) == (1, True)


def test_simulate_spares_its_study_file(tmp_path, locked):
    study = tmp_path / "study.toml"
    study.write_text(text := (ROOT / "simulations" / "studies" / "kang_schafer.toml").read_text())
    for flag, path in (("--report", study), ("--figures", locked / "figures"), ("--store", locked / "store")):
        run = CliRunner().invoke(main, ["simulate", str(study), "--replicates", "2", flag, str(path)])
        assert (run.exit_code, run.stdout, f"Cannot write {path} ({flag})" in run.stderr) == (1, "", True)
    assert study.read_text() == text


def test_checking_leaves_nothing_behind_and_lets_outputs_share_a_folder(tmp_path):
    folder = tmp_path / "new" / "deep"
    tk.check_outputs({"--report": folder / "r.html", "--save": None}, folders={"--figures": folder, "--store": folder})
    assert not list(tmp_path.iterdir())
    with pytest.raises(tk.FileError, match="--report"):
        tk.check_outputs({"--report": folder}, folders={"--figures": folder})


def test_the_result_is_saved_although_nobody_reads_stdout(tmp_path):
    confounded(100).to_csv(tmp_path / "t.csv")
    reading, writing = os.pipe()
    os.close(reading)
    arguments = f"estimate t.csv {FLAGS} --outcome-learner glm --propensity-learner glm --save r.tmle".split()
    run = subprocess.run(
        [sys.executable, "-m", "tmlekit", *arguments], cwd=tmp_path, stdout=writing, stderr=subprocess.PIPE
    )
    os.close(writing)
    assert b"Traceback" not in run.stderr
    assert tk.load(tmp_path / "r.tmle")["ate"].estimate > 0
