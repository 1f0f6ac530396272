"""``tmlekit new-plugin``."""

import re
import shlex
from pathlib import Path

import click

from tmlekit import __version__
from tmlekit._base.atomic import check_outputs
from tmlekit._base.errors import OptionError
from tmlekit.plugin.registry import HOOKS, Kind, get_registry

KINDS: dict[str, list[Kind]] = {
    "learner": ["outcome_learner", "propensity_learner"],
    "method": ["method"],
    "estimand": ["estimand"],
    "question": ["layout", "estimand"],
    "imputer": ["imputer"],
    "link": ["link"],
    "variance": ["variance"],
    "scenario": ["scenario"],
}
VALID_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*")
MOST_LETTERS = 60


@click.command("new-plugin")
@click.argument("name")
@click.option("--kind", type=click.Choice(list(KINDS)), default="learner", show_default=True)
@click.option("--directory", type=click.Path(file_okay=False, path_type=Path), help="Where to write; by default NAME.")
def command(name: str, kind: str, directory: Path | None) -> None:
    """Write an installable plugin, with a working component and tests."""
    component = _component_name(name, kind)
    folder = directory or Path(name)
    files = {folder / path: text for path, text in _render(component, kind).items()}
    if existing := [str(path) for path in files if path.exists() or path.is_symlink()]:
        raise OptionError(f"Nothing was written, because these exist: {', '.join(existing)}. Pass another --directory.")
    for path in files:
        check_outputs({"--directory": path})
    for path in files:
        path.parent.mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    click.echo(
        f"Wrote the {kind} {component!r} to {folder}. Next:\n\n  cd {shlex.quote(str(folder))}\n"
        f'  pip install -e ".[test]"\n  tmlekit plugins --check {component}\n  pytest'
    )


def _component_name(name: str, kind: str) -> str:
    component = re.sub(r"^tmlekit[-_]", "", name)
    if not VALID_NAME.fullmatch(component) or len(component) > MOST_LETTERS:
        raise OptionError(
            f"{name!r} cannot name a plugin. Start with a letter, and use at most {MOST_LETTERS} ASCII letters and "
            "digits, joined by single - or _. To write it elsewhere, pass --directory."
        )
    built_in = [entry.name for each in KINDS[kind] for entry in get_registry().entries(each) if entry.is_built_in]
    if component in built_in or component.lower() in ("plugins", "simulations"):
        raise OptionError(f"tmlekit itself uses the name {component!r}. Choose another.")
    return component


def _render(component: str, kind: str) -> dict[str, str]:
    import jinja2

    words = re.split("[-_]", component.lower())
    module = "_".join(["tmlekit", *words])
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("tmlekit.cli"),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    values = {
        "name": component,
        "kind": kind,
        "module": module,
        "distribution": module.replace("_", "-"),
        "class_name": "".join(map(str.capitalize, words if words[-1] == kind else [*words, kind])),
        "hooks": [HOOKS[each] for each in KINDS[kind]],
        "version": __version__,
    }
    sources = {
        "pyproject.toml": "pyproject.toml",
        "README.md": "README.md",
        f"src/{module}/__init__.py": "question_hooks.py" if kind == "question" else "hooks.py",
        f"src/{module}/{kind}.py": f"{kind}.py",
        f"tests/test_{module}.py": "question_tests.py" if kind == "question" else "tests.py",
    }
    files = {path: templates.get_template(f"{source}.jinja").render(values) for path, source in sources.items()}
    return files | {f"src/{module}/py.typed": ""}
