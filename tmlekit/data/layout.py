"""The half of a layout's contract that needs only the table. The rest is in ``engine/layout.py``."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from tmlekit._base.arrays import Floats, Name
from tmlekit._base.errors import OptionError
from tmlekit.data.design import Encoded
from tmlekit.data.endpoints import Endpoint
from tmlekit.data.event_times import EventTimes
from tmlekit.data.followup import FollowUp
from tmlekit.data.outcome import Outcome
from tmlekit.data.roles import Roles
from tmlekit.data.sample import Sample
from tmlekit.data.table import Table
from tmlekit.plugin.options import Options


@dataclass(frozen=True, eq=False)
class Course:
    """What became of the rows."""

    steps: Sequence[FollowUp]
    """By step: who is at risk, who stays observed, and whose outcome is settled."""
    endpoints: Sequence[Endpoint]
    """The outcomes whose means can be asked for. The last is the outcome itself, at the last horizon."""
    outcome: Outcome
    """Its kind and bounds."""
    times: EventTimes | None = None
    """When and how each row's follow-up ended, if that is known in continuous time."""


@dataclass(frozen=True, eq=False)
class Reading:
    """A table that has been read, before its variables are laid side by side."""

    table: Table
    """The user's data."""
    sample: Sample
    """Everything about the rows except their covariates."""
    variables: Sequence[Encoded]
    """What the models will see, in order of time."""
    by_level: Collection[Name]
    """The covariates whose levels the learners expect to see one by one."""

    def keeping(self, name: str, details: Mapping[str, Any]) -> "Reading":
        """The same, with something for the plugin's later use in ``sample.details``.

        Parameters
        ----------
        name
            The plugin's own key.
        details
            Plain data and arrays, which a saved result will hold.
        """
        return replace(self, sample=replace(self.sample, details={**self.sample.details, name: details}))


class TableLayout(Options):
    """What a layout does to a table."""

    restates_estimands: ClassVar[bool] = False
    """Whether its ``review`` changes what the estimands stand for, so that their true values need it too."""

    @property
    def column(self) -> Name:
        """For a kind of outcome or treatment, the column that takes that role. ``prepare`` may make it."""
        raise OptionError(f"{type(self).__name__} is no kind of outcome or treatment. Give it as `design`.")

    @property
    def default_estimands(self) -> Mapping[str, Any] | None:
        """What to estimate, by label, if the user does not say; None for the average effect."""
        return None

    def arrange(self, roles: Roles, arguments: Mapping[str, Any]) -> Roles:
        """Say which columns the layout reads, and in which steps. Refuse any argument that it would ignore.

        Parameters
        ----------
        roles
            Those so far.
        arguments
            The arguments of ``fit``, by name.
        """
        return roles

    def prepare(self, table: Table, roles: Roles) -> Table:
        """Make further columns or rows, before anything is read or imputed.

        Parameters
        ----------
        table
            The user's data.
        roles
            Which column is which.
        """
        return table

    def follow(self, table: Table, roles: Roles, usual: Callable[[], Course]) -> Course:
        """Say who is at risk at each step, and what their outcomes are.

        Parameters
        ----------
        table, roles
            As in ``prepare``.
        usual
            Gives what would be read without this layout.
        """
        return usual()

    def complete(self, reading: Reading) -> Reading:
        """Change the variables that the models see, or keep ``details`` with the sample. Each imputation comes here.

        Parameters
        ----------
        reading
            The sample and the variables so far.
        """
        return reading

    def tell_imputer(self, sample: Sample) -> Sequence[tuple[Floats, bool]] | None:
        """What an imputer is told of follow-up, if not the usual: columns, each with whether it is the outcome's.

        Parameters
        ----------
        sample
            The table, as it was recorded.
        """
        return None
