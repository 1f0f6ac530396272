"""Mediation, as two steps of the one engine: the treatment, and then the mediators with the same treatment again.

For E[Y(a, M(b))], the second step regresses Y on (W, M, A) and predicts at a. The first regresses that prediction on
(W, A) and predicts at b. Their clever covariates are

    second: 1{A = a} P(b | M, W) / (g(b | W) P(a | M, W))        first: 1{A = b} / g(b | W)

so no density of the mediators is needed, whatever their number and type.
"""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from tmlekit._base.errors import OptionError
from tmlekit.data.sample import Sample
from tmlekit.estimands.assignment import CERTAIN, Assignment
from tmlekit.estimands.decision import Decision, natural_course
from tmlekit.estimands.policies import Policy


@dataclass(frozen=True)
class CrossWorld:
    """Give everybody one level a, while the mediators take the values that another level b would give them.

    Its mean is E[Y(a, M(b))], of which natural direct and indirect effects are made. ``fit`` needs ``mediators``.
    """

    level: Any
    """The level a, which acts on the outcome directly."""
    _: KW_ONLY
    mediators_under: Any
    """The level b, which acts on the mediators."""

    def __post_init__(self) -> None:
        if callable(self.level) or callable(self.mediators_under):
            raise OptionError("tk.CrossWorld takes two levels of the treatment, and no rule.")

    def assign(self, decision: Decision) -> Assignment:
        return decision.give(self.mediators_under)

    def __str__(self) -> str:
        return f"{self.level}, mediators under {self.mediators_under}"


def require_mediators(policy: Policy, sample: Sample) -> None:
    """Raise if a policy sets mediators that the analysis does not have."""
    if isinstance(policy, CrossWorld) and not sample.roles.mediators:
        raise OptionError("Direct and indirect effects need `mediators`: the columns through which the treatment acts.")


def after_mediators(policy: Policy, first: Assignment, sample: Sample) -> Assignment:
    """A policy's assignment at the second step, given that at the first."""
    received, continues = sample.received[1], sample.steps[0].continues
    assert received is not None
    if first.kind != "set" or len(first.values) > 1:
        return natural_course(received)
    # For its followers this is the natural course. Keeping the level lets E[Y(a)] share both of its regressions with
    # E[Y(a, M(b))], so that their errors cancel in the indirect effect.
    kept = Assignment(
        "natural", first.values[:, continues], CERTAIN, first.received[:, continues], first.follows[continues]
    )
    if not isinstance(policy, CrossWorld):
        return kept
    values = 0 * kept.values + sample.treatment.code(policy.level)
    if (values == kept.values).all():
        return kept
    given = values == received
    return replace(kept, kind="set", values=values, received=given, follows=given[0], crosses_worlds=True)
