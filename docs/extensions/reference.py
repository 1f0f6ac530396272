"""Tells autodoc which names to describe, and gives each argument its type, its default and an anchor.

The line `::: tk.TMLE tk.load` stands for those names' entries, and `::: tk.*` for all that no page places.
"""

import inspect
import re
import sys
import typing
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from arguments import types_and_defaults
from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx

import tmlekit as tk
import tmlekit_simulations as sim

PACKAGES = {"tk": tk, "sim": sim, "sim.matrix": sim.matrix, "testing": tk.testing}
NAMES = re.compile(r"^::: (.+)$", re.MULTILINE)
WRITTEN_BY_HAND = re.compile(r"\{py:data\} (\S+)")
LINK_TO_A_NAME = re.compile(r"\]\(api[\w-]*\.md#(\w+\.[\w.]+)\)")
PARAMETER = re.compile(r":(?:param|type) ([\\*]*(\w+)):")


def list_names(app: Sphinx, page: str, source: list[str]) -> None:
    def entries(line: re.Match[str]) -> str:
        names = line[1].split()
        if line[1].endswith(".*"):
            names = _not_placed(line[1].removesuffix(".*"), Path(app.srcdir))
        return "\n\n".join(f"```{{eval-rst}}\n.. {_directive(name)}:: {name}\n```" for name in names)

    # On a code host such a link leads to the page, and here to the entry, on whichever page that is.
    source[0] = LINK_TO_A_NAME.sub(r"](#\1)", NAMES.sub(entries, source[0]))


def _not_placed(prefix: str, folder: Path) -> list[str]:
    text = "\n".join(path.read_text("utf-8") for path in folder.glob("*.md"))
    placed = " ".join(NAMES.findall(text) + WRITTEN_BY_HAND.findall(text)).split()
    package = PACKAGES[prefix]
    names = [f"{prefix}.{name}" for name in package.__all__ if not inspect.ismodule(getattr(package, name))]
    return [name for name in sorted(names) if name not in placed]


def _directive(name: str) -> str:
    module, _, attribute = name.rpartition(".")
    value = tk.documented(getattr(import_module(module), attribute))
    if inspect.isclass(value):
        return "autoexception" if issubclass(value, BaseException) else "autoclass"
    return "autofunction" if inspect.isroutine(value) else "py:data"


def skip_fields(app: Sphinx, what: str, name: str, member: Any, skip: bool, options: Any) -> bool:
    """A field is among the parameters of its class, and what a layout overrides is described under ``tk.Layout``."""
    owner, _, own_name = getattr(member, "__qualname__", "").rpartition(".")
    is_method = inspect.isroutine(member) and own_name == name and bool(owner)
    is_our_method = is_method and (getattr(member, "__module__", None) or "").startswith("tmlekit")
    if is_our_method and owner != "Layout" and hasattr(tk.Layout, name):
        skip = skip or issubclass(getattr(sys.modules[member.__module__], owner), tk.Layout)
    return skip or name.startswith("model_") or not (is_our_method or isinstance(member, property | cached_property))


def tidy_signature(
    app: Sphinx, what: str, name: str, value: Any, options: Any, signature: str | None, returns: str | None
) -> tuple[str | None, str | None]:
    if what == "class" and typing.Protocol in value.__bases__:
        return "()", returns  # a protocol is kept, and never called
    # Sphinx cannot parse a default such as <factory>. The argument's own line gives it.
    return signature and re.sub(r"=<.*?>(?=[,)])", "=...", signature), returns


def add_types_and_defaults(app: Sphinx, what: str, name: str, value: Any, options: Any, lines: list[str]) -> None:
    if not any(PARAMETER.match(line) for line in lines):
        return
    described = types_and_defaults(value)
    lines[:] = [line for line in lines if not line.startswith(":type ")]
    for position, line in reversed(list(enumerate(lines))):
        if (found := PARAMETER.match(line)) and found[2] in described:
            lines.insert(position, f":type {found[1]}: {described[found[2]]}")


def add_anchors(app: Sphinx, doctree: nodes.document) -> None:
    """Make each argument's name a link to itself, such as #tk.TMLE.imputer."""
    for entry in doctree.findall(addnodes.desc):
        signature, content = entry[0], entry[-1]
        for fields in (child for child in content if isinstance(child, nodes.field_list)):
            for name in list(fields.findall(addnodes.literal_strong)):
                anchor = f"{signature['ids'][0]}.{name.astext().lstrip('*')}"
                link = nodes.reference("", "", name.deepcopy(), refid=anchor, ids=[anchor], classes=["argument"])
                name.replace_self(link)
            for dash in list(fields.findall(lambda node: isinstance(node, nodes.Text) and node.startswith(" -- "))):
                dash.parent.replace(dash, nodes.Text(dash.replace("--", "\N{EN DASH}", 1)))


def setup(app: Sphinx) -> dict[str, Any]:
    sys.modules.update(PACKAGES)  # so that entries have the names that the examples use
    app.connect("source-read", list_names, priority=600)
    app.connect("autodoc-skip-member", skip_fields)
    app.connect("autodoc-process-docstring", add_types_and_defaults, priority=600)  # after napoleon
    app.connect("autodoc-process-signature", tidy_signature)
    app.connect("doctree-read", add_anchors)
    return {"parallel_read_safe": True}
