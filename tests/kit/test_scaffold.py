import re

import pytest
from click.testing import CliRunner

from tmlekit.cli import main

KINDS = ["learner", "imputer", "method", "estimand", "question", "link", "variance", "scenario"]


def new_plugin(*arguments):
    return CliRunner().invoke(main, ["new-plugin", *map(str, arguments)])


def test_each_kind_installs_and_passes_its_own_tests(install, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for kind in KINDS:
        assert new_plugin(f"my-{kind}", "--kind", kind).exit_code == 0
    projects = [tmp_path / f"my-{kind}" for kind in KINDS]
    python = install(projects, tmp_path / "site")
    listing = python("-m", "tmlekit", "plugins").stdout
    for kind in KINDS:
        role = "layout" if kind == "question" else kind
        assert re.search(rf"{role} +my-{kind} +tmlekit-my-{kind} +0.1.0", listing)
    tests = python(
        "-m", "pytest", "-q", "-rs", "-p", "no:hypothesispytest", *(project / "tests" for project in projects)
    )
    assert tests.returncode == 0, tests.stdout
    assert "example_analysis" not in tests.stdout


def test_nothing_is_written_if_any_file_exists(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    run = new_plugin("probit", "--directory", tmp_path)
    assert run.exit_code == 1 and "README.md" in run.output
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("README.md", "mine")]


@pytest.mark.parametrize("name", ["", "2fast", "my plugin", "../up", 'a"b', "née", "a--b", "x" * 61, "glm", "Plugins"])
def test_a_name_that_cannot_work_is_refused(name, tmp_path):
    run = new_plugin(name, "--directory", tmp_path)
    assert run.exit_code == 1 and repr(name) in run.output
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["class", "tmlekit-class", "Class"])
def test_a_keyword_or_a_prefix_still_gives_valid_code(name, tmp_path):
    assert new_plugin(name, "--directory", tmp_path).exit_code == 0
    assert (tmp_path / "src" / "tmlekit_class" / "py.typed").exists()
    for path in tmp_path.rglob("*.py"):
        compile(path.read_text(), path, "exec")
