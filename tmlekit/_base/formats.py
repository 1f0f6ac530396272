"""Numbers as text."""


def number(value: float, digits: int = 4) -> str:
    """A number to this many significant digits, with a large one written out in full."""
    if value == 0:
        return "0"
    return f"{value:,.0f}" if 10**digits - 0.5 <= abs(value) < 1e12 else f"{value:#.{digits}g}".rstrip(".")
