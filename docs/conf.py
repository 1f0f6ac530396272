"""How Sphinx builds the manual. The order of the pages is at the end of index.md."""

import sys
from importlib.resources import files
from pathlib import Path

from docutils.writers.html5_polyglot import HTMLTranslator

import tmlekit

sys.path.insert(0, str(Path(__file__).parent / "extensions"))

project = html_title = "tmlekit"
release = tmlekit.__version__
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx_click",
    "sphinx_copybutton",
    "examples",
    "reference",
    "search_words",
]
exclude_patterns = ["extensions", "tests"]

myst_enable_extensions = ["dollarmath"]
myst_dmath_allow_space = False  # so that two prices are not a formula
myst_heading_anchors = 4
smartquotes = False  # they would make a dash of the start of a flag
default_role = "code"

autodoc_default_options = {"members": True, "inherited-members": "BaseModel,BaseException,dict,tuple"}
autodoc_inherit_docstrings = False
autodoc_member_order = "groupwise"
autodoc_typehints = "none"  # a type stands beside its argument's meaning
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

# What readers type for a page, where its title has other words.
search_words = {
    "command-line": ["CLI"],
    "estimands": ["risk ratio", "rr", "odds ratio"],
    "gaps": ["missing data", "missing values", "multiple imputation"],
    "getting-started": ["install", "installation"],
    "learners": ["SuperLearner", "Super Learner"],
    "r": ["R", "reticulate"],
    "sensitivity": ["E-value"],
    "survival": ["survival", "competing events", "censoring"],
}

html_theme = "furo"
html_css_files = ["site.css"]
# A browser stretches roots and brackets only with a font made for formulas, which few computers have.
html_static_path = ["styles", str(files("ziamath.fonts") / "STIXTwoMath-Regular.ttf")]
html_search_scorer = str(Path(__file__).parent / "scripts" / "search.js")
html_math_renderer = "mathml"
html_copy_source = html_show_copyright = html_use_index = False
copybutton_exclude = ".gp, .go"


def setup(app):
    # Docutils writes formulas as MathML (see docutils.conf), which needs no script, where Sphinx would fetch MathJax.
    app.add_html_math_renderer("mathml", (HTMLTranslator.visit_math, None), (HTMLTranslator.visit_math, None))
