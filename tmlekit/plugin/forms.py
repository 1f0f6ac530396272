"""How a component's options are written in flags and analysis files. It imports nothing heavy, for ``--help``."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Literal


@dataclass(frozen=True)
class Refers:
    """Says what an option names, so that the command line can find it in a file: ``Annotated[Any, Refers(...)]``.

    It changes nothing for a caller in Python. The usual ones have names, such as ``ColumnName``.
    """

    to: Literal["column", "group", "time", "covariate", "level", "estimand", "policies", "table", "numbers"]
    """A column to read (a "group" as labels, a "time" as times or dates); one of the covariates; a level; an estimand
    or a policy; several policies, by default all that are named; a second table; or numbers, such as 1:5:0.5."""
    of: str | None = None
    """Another option. For a level, it names the column, which is otherwise the treatment. For a column, it holds the
    second table in which the column is."""


ColumnName = Annotated[Any, Refers("column")]
GroupColumn = Annotated[Any, Refers("group")]
TimeColumn = Annotated[Any, Refers("time")]
CovariateName = Annotated[Any, Refers("covariate")]
TreatmentLevel = Annotated[Any, Refers("level")]
AnyEstimand = Annotated[Any, Refers("estimand")]
SecondTable = Annotated[Any, Refers("table")]


@dataclass(frozen=True)
class Flag:
    """A plain flag, which is also a key under ``[analysis]``, for one option of a component."""

    key: str
    """Its name, with underscores."""
    metavar: str | None
    """What ``--help`` calls its value, or None for a switch. One that takes COLUMNS can be repeated."""
    component: str | None = None
    """The class, as ``"module:Class"``, so that it is imported only once the flag is given."""
    _: KW_ONLY
    role: Literal["design", "outcome", "treatment", "estimands", "argument", "own", "output"] = "design"
    """Where the component goes. As an outcome or a treatment, it gets that role's column as its first option. An
    "argument" goes to ``fit`` under the key. The plugin's "own" keys, and the file that it writes as "output", are
    left in ``PreparedAnalysis.own`` for its ``tmlekit_answer``."""
    option: str | None = None
    """The component's option, if its name is not the key."""
    help: str = ""
    """By default the text under the option's field."""
    takes: tuple[str, ...] = ()
    """Keys of tmlekit's own that become the component's options of the same names when this flag is given."""
    refers: Refers | None = None
    """What the value names, if no component says so."""


@dataclass(frozen=True)
class ShortForm:
    """Lets an analysis file write an estimand or a policy as ``{key = value, option = ...}``."""

    key: str
    """The key that tells this form from the others."""
    component: str
    """The class, as ``"module:Class"``."""
    options: tuple[str, ...] = ()
    """The option that the value gives, or several if it is a list. With none, the value is a table of options."""


@dataclass(frozen=True)
class Rewording:
    """Words a part of an error or a warning for somebody who typed flags."""

    pattern: str
    """A regular expression for what a caller in Python is told."""
    replacement: str
    """What the command line says in its place."""
