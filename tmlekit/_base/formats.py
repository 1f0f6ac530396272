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
