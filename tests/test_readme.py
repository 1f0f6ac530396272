"""Runs the README's Python. The examples of the manual run when it is built: see docs/tests."""

import re
import shutil

from tables import ROOT, python_in


def test_the_example_prints_its_estimates(tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    exec(python_in(ROOT / "README.md"), {})
    assert re.search(r"^rr +0\.\d+", capsys.readouterr().out, re.MULTILINE)
