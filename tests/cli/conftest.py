import json
import shlex

import pytest
from click.testing import CliRunner

from tmlekit.cli import main

GLMS = "--outcome-learner glm --propensity-learner glm --folds 1 --variance influence"


class Program:
    """Runs the command with GLMs on a frame, or on a file's content, in an empty folder."""

    def __init__(self, folder):
        self.folder = folder

    def run(self, table, flags, toml=None, glms=GLMS):
        content = table if isinstance(table, str | bytes) else table.to_csv(index=False)
        (self.folder / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        if toml is not None:
            (self.folder / "a.toml").write_text(toml)
        arguments = shlex.split(f"estimate t.csv {glms} {flags} {'--analysis a.toml' * (toml is not None)}")
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    def json(self, table, flags, *rest):
        run = self.run(table, f"{flags} --format json", *rest)
        assert run.exit_code == 0, run.stderr
        return json.loads(run.stdout, parse_constant=pytest.fail)

    def error(self, table, flags, *rest):
        run = self.run(table, flags, *rest)
        assert (run.exit_code != 0, run.stdout, run.stderr.count("Error:")) == (True, "", 1)
        return run.stderr


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Program(tmp_path)
