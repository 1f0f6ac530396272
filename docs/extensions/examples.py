"""Runs each page's Python, top to bottom as a reader would, and shows what every block printed and drew.

With `-D examples=gaps,sites`, only the code of those pages runs.
"""

import base64
import contextlib
import html
import io
import os
import re
import shutil
import sys
import tempfile
import traceback
import warnings
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import pyplot
from sphinx.application import Sphinx
from sphinx.util import logging

import tmlekit as tk

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^(?P<skip><!-- not run -->\n+)?```python\n(?P<code>.*?)^```\n", re.MULTILINE | re.DOTALL)
# A wide frame continues below, with all its columns.
WHOLE_FRAMES = {
    "display.max_columns": None,
    "display.max_colwidth": None,
    "display.max_rows": None,
    "display.max_seq_items": None,
    "display.width": 100,
}

matplotlib.use("Agg")
logger = logging.getLogger(__name__)


def program(text: str) -> str:
    """A page's code, on the lines where the page has it, so that a traceback points into the page."""
    code = ""
    for block in BLOCK.finditer(text):
        if not block["skip"]:
            code += "\n" * (text.count("\n", 0, block.start("code")) - code.count("\n")) + block["code"]
    return code


def add_outputs(app: Sphinx, page: str, source: list[str]) -> None:
    markdown, path = source[0], str(app.env.doc2path(page))
    if app.config.examples and page not in app.config.examples:
        return
    if "RHC_CSV" in program(markdown) and "RHC_CSV" not in os.environ:
        return  # that study's table is not distributed with tmlekit
    names: dict[str, Any] = {"__name__": "__main__"}

    def with_output(block: re.Match[str]) -> str:
        if block["skip"]:
            return block[0]
        code = "\n" * markdown.count("\n", 0, block.start("code")) + block["code"]
        return block[0] + _text(_run(code, path, names)) + _figures()

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(ROOT / "examples", "examples")
        try:
            source[0] = BLOCK.sub(with_output, markdown)
        except Exception:
            logger.error("An example failed.\n%s", traceback.format_exc(), location=page)
        finally:
            pyplot.close("all")
            tk.get_registry.cache_clear()  # one page's plugins must not reach the next


def _run(code: str, path: str, names: dict[str, Any]) -> str:
    with (
        contextlib.redirect_stdout(io.StringIO()) as printed,
        contextlib.redirect_stderr(io.StringIO()),
        warnings.catch_warnings(action="ignore"),  # a result prints its own warnings
        pd.option_context(*(part for option in WHOLE_FRAMES.items() for part in option)),
        np.printoptions(threshold=sys.maxsize),
    ):
        exec(compile(code, path, "exec"), names)
    return printed.getvalue()


def _text(printed: str) -> str:
    lines = []
    for line in map(str.rstrip, html.escape(printed.rstrip()).splitlines()):
        has_columns = "  " in line.strip()
        lines.append(line if has_columns else f'<span class="sentence">{line}</span>')
    return '\n<pre class="printed">' + "\n".join(lines) + "</pre>\n\n" if lines else ""


def _figures() -> str:
    shown = ""
    for number in pyplot.get_fignums():
        pyplot.figure(number).savefig(image := io.BytesIO(), dpi=160)
        address = "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
        shown += f'\n<p><img class="drawn" alt="The figure that this code draws" src="{address}"></p>\n\n'
    pyplot.close("all")
    return shown


def setup(app: Sphinx) -> dict[str, Any]:
    app.add_config_value("examples", [], "")
    app.connect("env-get-outdated", lambda app, *_: set(app.config.examples) & app.env.found_docs)
    app.connect("source-read", add_outputs)
    return {"parallel_read_safe": True}
