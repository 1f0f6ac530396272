"""The members that each kind of component must have, and those that it may."""

from dataclasses import fields, is_dataclass
from difflib import get_close_matches
from functools import cache
from typing import Any

from tmlekit._base.errors import PluginError
from tmlekit.plugin.registry import Kind

REQUIRED: dict[Kind, tuple[str, ...]] = {
    "outcome_learner": ("fit",),
    "propensity_learner": ("fit",),
    "imputer": ("impute",),
    "method": ("estimate",),
    "estimand": (),  # either plan() or, for a policy, assign()
    "layout": ("arrange", "fit"),
    "link": ("forward", "inverse"),
    "variance": ("estimate",),
    "check": ("check",),
}
_OF_ANY = ("description", "example_options", "excused")
_OF_A_LEARNER = ("supports", "fit_folds", "fit_many", "pools_steps", "starting_from", "candidates")
OPTIONAL: dict[Kind, tuple[str, ...]] = {
    "outcome_learner": _OF_A_LEARNER,
    "propensity_learner": (*_OF_A_LEARNER, "estimator_defaults"),
    "imputer": ("supports",),
    "method": ("supports", "check", "variance"),
    "estimand": ("methods", "example_analysis"),
    "layout": ("example_analysis",),
    "link": ("bounded",),
    "variance": ("estimate_many", "honours_strata", "is_quick", "covariance_of_mean"),
}
LIKENESS = 0.85  # of two names, from 0 to 1, at which one is taken for a slip in typing the other


@cache
def refuse_misspelt(kind: Kind, cls: Any) -> None:
    """A member that is nearly an optional one would never be used, and nothing would say so.

    The optional members are those declared here, and whatever the class inherits from tmlekit's own bases.
    """
    bases = [base for base in cls.__mro__[1:] if base.__module__.startswith("tmlekit.")]
    inherited = {name for base in bases for name in vars(base) if not name.startswith(("_", "model_"))}
    declared = {*OPTIONAL.get(kind, ()), *_OF_ANY, *inherited}
    options = {field.name for field in fields(cls)} if is_dataclass(cls) else set()
    own = {name for base in cls.__mro__ if base not in bases for name in vars(base) if not name.startswith("_")}
    for name in sorted(own - declared - options):
        for meant in get_close_matches(name, declared - own, n=1, cutoff=LIKENESS):
            raise PluginError(
                f"{cls.__name__} has a member {name!r}, which tmlekit would never use. Did you mean {meant!r}? "
                "If not, give it another name, or start it with an underscore."
            )
