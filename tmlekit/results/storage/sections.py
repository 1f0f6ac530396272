"""How findings and sections are stored."""

from tmlekit._base.findings import Finding
from tmlekit._base.units import Unit
from tmlekit.results.sections import Section, SectionFigure, SectionTable, Series
from tmlekit.results.storage.codecs import PLAIN, Codec, entry, many, one_of

UNIT = entry(Unit, name=PLAIN, factor=PLAIN, is_of_outcome=PLAIN)
UNIT_OF = Codec(
    lambda given: given if isinstance(given, str) else UNIT.write(given),
    lambda stored: stored if isinstance(stored, str) else UNIT.read(stored),
)
FINDING = entry(Finding, topic=PLAIN, text=PLAIN, detail=PLAIN, severity=PLAIN)
TABLE = entry(
    SectionTable,
    columns=PLAIN,
    rows=PLAIN,
    caption=PLAIN,
    shares=PLAIN,
    counts=PLAIN,
    unit_of=UNIT_OF,
    in_unit=PLAIN,
    is_private=PLAIN,
    is_folded=PLAIN,
)
FIGURE = entry(
    SectionFigure,
    form=PLAIN,
    series=many(entry(Series, at=PLAIN, values=PLAIN, lower=PLAIN, upper=PLAIN, name=PLAIN)),
    caption=PLAIN,
    at_label=PLAIN,
    value_label=PLAIN,
    unit_of=UNIT_OF,
    reference=PLAIN,
    log_scale=PLAIN,
    is_private=PLAIN,
)
BLOCKS = many(
    one_of(text=(str, PLAIN), finding=(Finding, FINDING), table=(SectionTable, TABLE), figure=(SectionFigure, FIGURE))
)
SECTION = entry(
    Section,
    title=PLAIN,
    blocks=BLOCKS,
    headline=BLOCKS,
    speaks_for=PLAIN,
    methods=BLOCKS,
    assumptions=PLAIN,
    omits=PLAIN,
)
