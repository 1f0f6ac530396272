"""Puts a page first in a search for any of the words that `search_words` gives it."""

from typing import Any

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx


def add_index_entries(app: Sphinx, doctree: nodes.document) -> None:
    for words in app.config.search_words.get(app.env.docname, ()):
        doctree.insert(0, addnodes.index(entries=[("single", words, "", "main", None)]))


def setup(app: Sphinx) -> dict[str, Any]:
    app.add_config_value("search_words", {}, "env")
    app.connect("doctree-read", add_index_entries)
    return {"parallel_read_safe": True}
