"""The long studies and benchmarks run apart from the tests, so a name that they use could go unnoticed."""

import ast
from importlib import import_module

import pytest

import tmlekit as tk
import tmlekit_simulations as sim
from questions_apart import QUESTIONS
from tables import ROOT

PROGRAMS = sorted(
    path for folder in ("studies", "benchmarks") for path in (ROOT / "simulations" / folder).rglob("*.py")
)
PACKAGES = {"tk": tk, "sim": sim}


@pytest.mark.needs(*QUESTIONS)
def test_every_name_that_a_program_takes_from_tmlekit_exists():
    assert PROGRAMS
    for path in PROGRAMS:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("tmlekit"):
                for alias in node.names:
                    assert hasattr(import_module(node.module), alias.name) or import_module(
                        f"{node.module}.{alias.name}"
                    )
            elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in PACKAGES:
                assert hasattr(PACKAGES[node.value.id], node.attr), (path, node.attr)
