"""Blocks of HTML. Whatever is not itself a block is escaped, so text from a user's table stays text."""

from __future__ import annotations

import base64
import io
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from importlib import resources
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd
from markupsafe import Markup

from tmlekit._base.axes import COLORS, OWN_FIGURE
from tmlekit._base.formats import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The policy makes the browser itself refuse scripts and network requests.
PAGE = Markup("""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>{style}</style>
</head>
<body class="tk"><main>
<h1>{title}</h1>
{body}
</main></body>
</html>
""")
FIGURE_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",  # text stays text, in any script that the reader's browser has
    "svg.hashsalt": "tmlekit",  # the same figure gives the same bytes
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.prop_cycle": f"cycler(color={list(COLORS)})",
    "axes.edgecolor": "#59636e",
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def html_page(title: str, *blocks: str) -> str:
    """A whole document that needs no other file and makes no request. Write it as UTF-8.

    Parameters
    ----------
    title
        The heading.
    *blocks
        From the other ``html_`` functions; plain text is escaped.

    Returns
    -------
    str
        The whole page.
    """
    return str(PAGE.format(title=title, style=_style(), body=_joined(blocks)))


def html_fragment(*blocks: str) -> str:
    """The same blocks for ``_repr_html_``, styled without touching the rest of a notebook.

    Parameters
    ----------
    *blocks
        From the other ``html_`` functions; plain text is escaped.

    Returns
    -------
    str
        HTML for a notebook.
    """
    return str(Markup('<div class="tk"><style>{}</style>{}</div>').format(_style(), _joined(blocks)))


def html_section(title: str, *blocks: str, folded: bool = False) -> Markup:
    """Blocks under a heading, or behind a line that opens when clicked.

    Parameters
    ----------
    title
        The heading.
    *blocks
        Its content.
    folded
        Show only the heading until it is clicked.

    Returns
    -------
    str
        A block.
    """
    if folded:
        return Markup("<details><summary>{}</summary>\n{}</details>").format(_text(title), _joined(blocks))
    return Markup('<section id="{}"><h2>{}</h2>\n{}</section>').format(_anchor(title), title, _joined(blocks))


def html_contents(titles: Iterable[str]) -> Markup:
    """A link to each of these sections."""
    links = (Markup('<li><a href="#{}">{}</a></li>').format(_anchor(title), title) for title in titles)
    return Markup('<nav aria-label="Contents"><ol>{}</ol></nav>').format(_joined(links))


def html_verdicts(lines: Mapping[str, tuple[str, bool]]) -> Markup:
    """A sentence on each topic, marked in words and in colour if it is poor.

    Parameters
    ----------
    lines
        By topic, the sentence and whether it is poor.

    Returns
    -------
    str
        A block.
    """
    line = Markup('<li class="{}"><strong>{}{}.</strong> {}</li>')
    items = (
        line.format("poor" if is_poor else "fair", topic, ": poor" if is_poor else "", _text(text))
        for topic, (text, is_poor) in lines.items()
    )
    return Markup('<ul class="verdicts">{}</ul>').format(_joined(items))


def _anchor(title: str) -> str:
    return re.sub(r"\W+", "-", title.casefold()).strip("-")


def html_row(*blocks: str) -> Markup:
    """Blocks side by side, or one below the other on a narrow screen.

    Parameters
    ----------
    *blocks
        Such as figures.

    Returns
    -------
    str
        A block.
    """
    return Markup('<div class="row">{}</div>').format(_joined(blocks))


def html_paragraph(text: str, kind: Literal["plain", "lead", "note", "warning"] = "plain") -> Markup:
    """A paragraph, in which any markup is shown as text.

    Parameters
    ----------
    text
        What it says.
    kind
        Its style: lead, note or warning.

    Returns
    -------
    str
        A block.
    """
    return Markup('<p class="{}">{}</p>').format(kind, _text(text))


def html_table(frame: pd.DataFrame, caption: str = "") -> Markup:
    """A frame, with its index if that is named. Numbers get four significant digits, and gaps are blank.

    Parameters
    ----------
    frame
        Any table.
    caption
        The text above it.

    Returns
    -------
    str
        A block.
    """
    frame = frame.reset_index(allow_duplicates=True) if any(name is not None for name in frame.index.names) else frame
    cells = [[_cell(value) for value in column] for _, column in frame.items()]
    kinds = [_kind(column) for column in cells]

    def row(template: str, values: Iterable[object]) -> Markup:
        tagged = (Markup(template).format(kind, _text(value)) for kind, value in zip(kinds, values, strict=True))
        return Markup("<tr>{}</tr>").format(Markup().join(tagged))

    return Markup(
        '<figure>{}<div class="scroll" tabindex="0"><table><thead>{}</thead><tbody>\n{}</tbody></table></div></figure>'
    ).format(
        _caption(caption),
        row('<th scope="col" class="{}">{}</th>', frame.columns),
        _joined(row('<td class="{}">{}</td>', values) for values in zip(*cells, strict=True)),
    )


def html_figure(draw: Callable[[Axes], object], caption: str, height: float | None = None) -> Markup:
    """The figure that ``draw(ax)`` makes, ``height`` inches high. Pass labels from data through ``plot_label``.

    Parameters
    ----------
    draw
        Draws on the matplotlib axis that it is given.
    caption
        The text below it.
    height
        In inches.

    Returns
    -------
    str
        A block.
    """
    from matplotlib import style
    from matplotlib.figure import Figure

    image = io.BytesIO()
    with style.context(["default", FIGURE_STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(**OWN_FIGURE)
        draw(figure.add_subplot())
        figure.set_figheight(height or figure.get_figheight())
        figure.savefig(image, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return Markup('<figure><img src="data:image/svg+xml;base64,{}" alt="{}">{}</figure>').format(
        base64.b64encode(image.getvalue()).decode(), caption.partition(". ")[0], _caption(caption)
    )


def _caption(text: str) -> Markup:
    return Markup("<figcaption>{}</figcaption>").format(_text(text)) if text else Markup()


def _text(value: object) -> Markup:
    # Notebooks typeset whatever lies between two dollar signs, unless each is in an element of its own.
    return Markup("<span>$</span>").join(str(value).split("$"))


def _cell(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, bool) or not isinstance(value, Real):
        return str(value)
    return f"{value:,}" if isinstance(value, Integral) else number(float(value))


def _kind(column: list[str]) -> str:
    if all(map(_is_figure, column)):
        return "number"
    return "long" if max(map(len, column)) > 18 else "short"


def _is_figure(cell: str) -> bool:
    """Whether a cell is a number or a range, and so is aligned to the right."""
    return set(cell.replace(" to ", "").replace("inf", "").replace("none", "")) <= set("0123456789.,+-e<%*() ")


def _joined(blocks: Iterable[str]) -> Markup:
    return Markup("\n").join(blocks)


def _style() -> Markup:
    return Markup(resources.files("tmlekit.results.html").joinpath("style.css").read_text(encoding="utf-8"))
