"""Runs each page's Python, top to bottom as a reader would, and shows what every block printed and drew."""

import contextlib
import io
import os
import re
import shutil
import tempfile
import warnings
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import pyplot
from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File
from mkdocs.utils import get_relative_url

import tmlekit as tk

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^(?P<skip><!-- not run -->\n+)?```python\n(?P<code>.*?)^```\n", re.MULTILINE | re.DOTALL)
MOST_LINES = 40

matplotlib.use("Agg")


def program(text: str) -> str:
    """A page's code, on the lines where the page has it, so that a traceback points into the page."""
    code = ""
    for block in BLOCK.finditer(text):
        if not block["skip"]:
            code += "\n" * (text.count("\n", 0, block.start("code")) - code.count("\n")) + block["code"]
    return code


def on_page_markdown(markdown: str, *, page: Any, config: Any, files: Any) -> str:
    if "RHC_CSV" in program(markdown) and "RHC_CSV" not in os.environ:
        return markdown  # that study's table is not distributed with tmlekit
    names: dict[str, Any] = {"__name__": "__main__"}

    def with_output(block: re.Match[str]) -> str:
        if block["skip"]:
            return block[0]
        source = "\n" * markdown.count("\n", 0, block.start("code")) + block["code"]
        shown = block[0] + _text(_run(source, page.file.abs_src_path, names))
        for number in pyplot.get_fignums():
            name = f"figures/{page.file.name}-{len(files)}.png"
            pyplot.figure(number).savefig(image := io.BytesIO(), dpi=160)
            files.append(File.generated(config, name, content=image.getvalue()))
            shown += f"\n![The figure that this code draws]({get_relative_url(name, page.file.src_uri)}){{.drawn}}\n"
        pyplot.close("all")
        return shown

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(ROOT / "examples", "examples")
        try:
            return BLOCK.sub(with_output, markdown)
        finally:
            tk.get_registry.cache_clear()  # one page's plugins must not reach the next


def _run(source: str, path: str, names: dict[str, Any]) -> str:
    printed = io.StringIO()
    # A result prints its own warnings.
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(io.StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            exec(compile(source, path, "exec"), names)
        except Exception as error:
            raise PluginError(f"An example in {path} failed: {error!r}") from error
    return printed.getvalue()


def _text(printed: str) -> str:
    lines = printed.rstrip().splitlines()
    if len(lines) > MOST_LINES:
        lines[MOST_LINES:] = [f"... and {len(lines) - MOST_LINES} more lines"]
    return "\n".join(["", "```{.text .printed .no-copy}", *lines, "```", ""]) if lines else ""
