"""Numbers and lists as text."""

from collections.abc import Sequence

MOST_NAMES = 12


def number(value: float, digits: int = 4) -> str:
    """A number to this many significant digits, with a large one written out in full.

    Parameters
    ----------
    value
        The number.
    digits
        How many.
    """
    if value == 0:
        return "0"
    return f"{value:,.0f}" if 10**digits - 0.5 <= abs(value) < 1e12 else f"{value:#.{digits}g}".rstrip(".")


def plural(count: int, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def p_in_words(p_value: float) -> str:
    """A p-value as a sentence gives it.

    Parameters
    ----------
    p_value
        From 0 to 1.

    Returns
    -------
    str
        Such as "p = 0.031" or "p < 0.001".
    """
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def in_words(names: Sequence[object]) -> str:
    """A list as a sentence gives it.

    Parameters
    ----------
    names
        The items. Those past the twelfth are only counted.

    Returns
    -------
    str
        Such as "age, sex and bmi".
    """
    shown = [str(name) for name in names[:MOST_NAMES]]
    if len(names) > MOST_NAMES:
        shown.append(f"{len(names) - MOST_NAMES:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
