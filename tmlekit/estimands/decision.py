"""What a policy is handed at each step, and the ways in which it can answer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats
from tmlekit._base.errors import DataError, OptionError, TmlekitError, listing
from tmlekit.data.treatment import Treatment, require_reference
from tmlekit.estimands.assignment import CERTAIN, Assignment, OfPropensity, RuleLearner
from tmlekit.plugin.resolving import resolve

PILE = 10  # this many rows sent to a fixed dose are no accident


@dataclass(frozen=True, eq=False)
class Decision:
    """One occasion for treatment, for the rows at risk. A policy answers by calling one of the methods."""

    name: str
    """The policy's name, for messages."""
    number: int
    """The step, from 1."""
    position: int
    """Which of the treatments this is, from 0."""
    count: int
    """How many treatments there are."""
    treatment: Treatment
    """The levels, with the reference first."""
    received: Floats
    """Shape (rows at risk,): the actual doses, or positions in the levels."""
    read_history: Callable[[], pd.DataFrame]
    """Gives ``history`` when it is first needed."""
    read_recorded_history: Callable[[], pd.DataFrame] | None = None
    """Gives it with the gaps that were imputed. None if the two cannot differ."""
    is_repeated: bool = False
    """Whether the next step is about this treatment again, and so will call the assignment's ``again``."""

    @cached_property
    def history(self) -> pd.DataFrame:
        """What is known just before this treatment, with a row for each row at risk."""
        return self.read_history()

    @property
    def levels(self) -> tuple[Any, ...]:
        """The treatment's levels, with the reference first. It is an error if there is no reference."""
        return require_reference(self.treatment)

    def as_recorded(self) -> "Decision":
        """The same occasion, with a ``history`` in which nothing is imputed."""
        return replace(self, read_history=self.read_recorded_history or self.read_history)

    def leave(self) -> Assignment:
        """Leave treatment as it was given."""
        return natural_course(self.received)

    def give(self, level: Any) -> Assignment:
        """Give each row one level.

        Parameters
        ----------
        level
            The level for everybody, or a function of the history that gives one for each row.
        """
        self._levels()
        if callable(level):
            values = self.treatment.codes(self._ask(level))[None]
        else:
            values = np.broadcast_to(self.treatment.code(level), (1, len(self.received)))
        received = values == self.received
        return Assignment("set", values, CERTAIN, received, received[0])

    def give_dose(self, dose: float) -> Assignment:
        """Give everybody one dose, as the policy named "dose" does.

        Parameters
        ----------
        dose
            In the treatment's own units.
        """
        assignment: Assignment = resolve("estimand", {"name": "dose", "dose": dose}).assign(self)
        return assignment

    def draw(self, chances: Any) -> Assignment:
        """Draw each row's level at random.

        Parameters
        ----------
        chances
            ``{level: probability}``; or one number, for the level that is not the reference; or a function of the
            history that returns either, with a value for each row; or a ``tk.OfPropensity``.
        """
        if isinstance(chances, OfPropensity):
            return self._later(chances)
        if callable(chances):
            by_level = self._ask(lambda history: self._by_level(chances(history), len(history)))
        else:
            by_level = self._by_level(chances, 1)
        return self._at_random(checked_chances(by_level, self.name))

    def learn(self, learner: RuleLearner) -> Assignment:
        """Learn a rule from each fold's training rows, and give it to the rows that the fold holds out.

        Parameters
        ----------
        learner
            Takes a ``tk.FittedModels``. Returns chances of shape (levels, rows), and a ``tk.LearnerReport``.
        """
        return self._later(learner)

    def modify(self, rule: Callable[..., Any], *, uses_history: bool = True) -> Assignment:
        """Give each row a treatment that is made from its natural one.

        Parameters
        ----------
        rule
            ``rule(natural, history)`` gives the new doses or levels.
        uses_history
            If false, it is called as ``rule(natural)``, and is trusted not to pile different doses on one.
        """

        def modified(natural: Any) -> Any:
            return self._ask(lambda past: rule(natural[past.index], past)) if uses_history else rule(natural)

        actual, by_level = self.received, None
        if self.treatment.levels is None:
            given = np.asarray(modified(actual), dtype=float)
            if not np.isfinite(given).all():
                raise OptionError(f"The policy {self.name!r} gives an infinite dose.")
            if uses_history:
                _refuse_piles(self.name, actual, given, modified)
            follows = (actual >= given.min()) & (actual <= given.max())
        else:
            by_level = self._new_levels(modified)
            given = by_level[actual.astype(np.intp), np.arange(len(actual))]
            follows = np.asarray((by_level == actual).any(axis=0))
        received = np.repeat([[True], [False]], len(actual), axis=1)
        return Assignment("modified", np.array([actual, given]), np.array([[0.0], [1.0]]), received, follows, by_level)

    def _levels(self) -> tuple[Any, ...]:
        return self.treatment.levels or require_reference(self.treatment)

    def _at_random(self, chances: Floats) -> Assignment:
        used = np.flatnonzero(chances.any(axis=1))
        values = np.broadcast_to(used[:, None].astype(float), (len(used), len(self.received)))
        received = values == self.received
        follows = np.asarray((received & (chances[used] > 0)).any(axis=0))
        return Assignment("set", values, chances[used], received, follows)

    def _later(self, pending: OfPropensity | RuleLearner) -> Assignment:
        """Any level may turn out to be given, so each has a branch."""
        count = len(self._levels())
        return replace(self._at_random(np.full((count, 1), 1 / count)), pending=pending)

    def _by_level(self, given: Any, size: int) -> Floats:
        chances = np.zeros((len(self._levels()), size))
        if not isinstance(given, Mapping):
            levels = require_reference(self.treatment)
            if len(levels) > 2:
                raise OptionError("With more than two arms, give tk.Stochastic a dict of {level: probability}.")
            given = {levels[0]: 1 - np.asarray(given), levels[1]: given}
        for level, chance in given.items():
            chances[int(self.treatment.code(level))] = chance
        return chances

    def _new_levels(self, modified: Callable[[Any], Any]) -> Floats:
        """What becomes of each level in each row, shape (levels, rows)."""
        changed = [modified(np.full(len(self.received), level)) for level in self._levels()]
        try:
            return np.array([self.treatment.codes(values) for values in changed])
        except DataError as error:
            raise DataError(
                f"The policy {self.name!r} must turn each level into one of {listing(self._levels(), most=20)}. "
                f"{error} Leave the last level unchanged, as tk.Shift(upper=...) does."
            ) from None

    def _ask(self, rule: Callable[[pd.DataFrame], Any]) -> Any:
        """A rule's value for each row, after checking that it depends on that row's history alone."""
        history, answers = self.history, []
        for part in (history, history[::2], history[:1], history[-1:]):
            try:
                answer = rule(part.copy())
                answers.append(np.broadcast_to(np.asarray(answer).T, (len(part), *np.shape(answer)[:-1])))
            except TmlekitError:
                raise
            except Exception as error:
                raise OptionError(
                    f"The policy {self.name!r} must give one value per row, but raised {error!r}. "
                    f"It sees only the past: {list(history.columns)}."
                ) from error
        whole = answers[0]
        if pd.isna(whole).any():
            raise OptionError(f"The policy {self.name!r} gives a missing value. Say what it does where data have gaps.")
        same = np.allclose if whole.dtype.kind == "f" else np.array_equal
        if not all(same(a, b) for a, b in zip((whole[::2], whole[:1], whole[-1:]), answers[1:], strict=True)):
            raise OptionError(
                f"The policy {self.name!r} treats a row differently depending on the other rows, or on chance, so the "
                "influence curve would be wrong. Fix its thresholds in advance, and use tk.Stochastic for chance."
            )
        return whole.T


def natural_course(received: Floats) -> Assignment:
    """Everybody keeps the treatment that they received."""
    everybody = np.ones((1, len(received)), dtype=bool)
    return Assignment("natural", received[None], CERTAIN, everybody, everybody[0])


def checked_chances(chances: Any, name: str) -> Floats:
    """A policy's chances, shape (levels, rows or 1), if they are probabilities."""
    chances = np.asarray(chances, dtype=float)
    if not (chances.min() >= 0 and np.abs(chances.sum(axis=0) - 1).max() <= 1e-8):
        raise OptionError(f"The probabilities of the policy {name!r} must be at least 0 and sum to 1.")
    return np.asarray(chances)


def _refuse_piles(name: str, natural: Floats, given: Floats, modified: Callable[[Floats], Any]) -> None:
    """A rule that is flat in the dose makes a point mass, which has no density ratio unless the data have one there."""
    sources = pd.Series(natural).groupby(given).nunique()
    if sources.max() >= PILE and (natural == sources.idxmax()).sum() < PILE / 2:
        raise DataError(
            f"The policy {name!r} sends {sources.max()} different doses to {sources.idxmax():g}, which hardly "
            "anybody received, so no density ratio exists. Leave such doses unchanged, as tk.Shift(upper=...) does."
        )
    # Where the point depends on the history, each row has its own, and only trying the next dose up reveals it.
    doses, ranks = np.unique(natural, return_inverse=True)
    flat = np.asarray(modified(np.roll(doses, -1)[ranks]), dtype=float) == given
    if (count := np.count_nonzero(flat & ~np.isin(given, doses))) >= PILE:
        raise DataError(
            f"The policy {name!r} gives {count} rows a fixed dose, whatever their natural one, so no density "
            "ratio exists. Make the new dose rise or fall with the natural one, or group the doses into levels."
        )
