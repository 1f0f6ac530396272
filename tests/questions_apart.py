"""Checks that no test relies on a question that is not its own.

    python tests/questions_apart.py                   every question's tests with it alone, and the core's with none
    python tests/questions_apart.py mediation core    only these
    python tests/questions_apart.py core -- -k gaps   what follows -- goes to pytest, and may name the paths

Each run imports a copy of the built-in plugins that lacks the other folders. A test that asks for a removed question
by name is skipped. One that relies on it otherwise says so, with `@pytest.mark.needs("sites")`.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PLUGINS = ROOT / "plugins" / "tmlekit_plugins"
QUESTIONS = sorted(path.parent.name for path in PLUGINS.glob("questions/*/__init__.py"))


def passes_alone(name: str, arguments: list[str]) -> bool:
    removed = [other for other in QUESTIONS if other != name]
    if not any((ROOT / argument).exists() for argument in arguments):
        paths = ["tests", "--ignore=tests/questions"] if name == "core" else [f"tests/questions/{name}"]
        arguments = [*paths, *arguments]
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(shutil.copytree(PLUGINS, Path(folder) / PLUGINS.name))
        for other in removed:
            shutil.rmtree(copy / "questions" / other)
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")])),
            "TMLEKIT_REMOVED_QUESTIONS": " ".join(removed),
        }
        print(f"{name}, without {', '.join(removed)}", flush=True)
        command = [sys.executable, "-m", "pytest", "-q", "-rfE", *arguments]
        # A question that builds on another has its whole module skipped, and so no test to collect.
        passing = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
        return subprocess.run(command, cwd=ROOT, env=environment).returncode in passing


def main(words: list[str]) -> str | None:
    split = words.index("--") if "--" in words else len(words)
    names = words[:split] or [*QUESTIONS, "core"]
    if unknown := set(names) - {*QUESTIONS, "core"}:
        return f"No question is named {', '.join(sorted(unknown))}. Choose among core, {', '.join(QUESTIONS)}."
    failed = [name for name in names if not passes_alone(name, words[split + 1 :])]
    return f"Failed: {', '.join(failed)}" if failed else None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
