"""Units, as plain data."""

from dataclasses import dataclass

from tmlekit._base.formats import number


@dataclass(frozen=True)
class Unit:
    """The unit in which a report shows a quantity. ``tk.unit_of`` gives it."""

    name: str = ""
    """Such as "percentage points". It is empty if unknown."""
    factor: float = 1.0
    """What an estimate is multiplied by."""
    is_of_outcome: bool = False
    """Whether it is the outcome's own, which a report's ``unit`` names."""

    @property
    def suffix(self) -> str:
        """What follows a number."""
        if self.name in ("", RATIO.name):
            return ""
        return self.name if self.name == "%" else f" {self.name}"

    def number(self, value: float, digits: int = 3) -> str:
        """A value in this unit, without the unit's name.

        Parameters
        ----------
        value, digits
            The value as the result holds it, and the significant digits to show.
        """
        return number(self.factor * value, digits)

    def amount(self, value: float, digits: int = 3) -> str:
        """The same with the name, such as "4.35 percentage points".

        Parameters
        ----------
        value, digits
            As in ``number``.
        """
        return self.number(value, digits) + self.suffix

    def exactly(self, value: float) -> str:
        """A value that the user gave, with the name and without padding.

        Parameters
        ----------
        value
            On the result's scale, such as a margin.
        """
        return f"{self.factor * value:g}{self.suffix}"


RATIO = Unit("ratio")
PERCENT = Unit("%", 100.0)
POINTS = Unit("percentage points", 100.0)
