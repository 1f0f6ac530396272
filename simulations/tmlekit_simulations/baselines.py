"""The estimators that TMLE is compared with. Each is a method on the core's fits."""

from dataclasses import KW_ONLY, dataclass, field
from typing import ClassVar

import tmlekit as tk


def glm_estimator() -> tk.TMLE:
    return tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1)


@dataclass(frozen=True)
class OnSameFits:
    """An estimator under another method. A study fits its models once, for all the estimators that share them."""

    estimator: tk.TMLE = field(default_factory=glm_estimator)
    """Whose models to use; by default main-terms GLMs."""
    _: KW_ONLY
    intervals: bool = True
    """Whether to record intervals."""

    method: ClassVar[str | None] = None

    def __post_init__(self) -> None:
        if not isinstance(self.estimator, tk.TMLE):
            raise tk.OptionError(f"{type(self).__name__} takes the tk.TMLE whose fits it uses, not {self.estimator!r}.")
        if self.method is not None:
            object.__setattr__(self, "estimator", self.estimator.replace(method=self.method))


class AIPW(OnSameFits):
    """Augmented inverse probability weighting: the estimator with ``method="aipw"``."""

    method = "aipw"


class IPW(OnSameFits):
    """Normalised inverse probability weighting: the estimator with ``method="ipw"``."""

    method = "ipw"


class GComputation(OnSameFits):
    """The estimator with ``method="g_computation"``. Only a variance that refits the models gives it intervals."""

    method = "g_computation"


def _without_covariates() -> tk.TMLE:
    blind = {"name": "subset", "learner": "glm", "covariates": []}
    models = glm_estimator().replace(outcome_learner=blind, propensity_learner=blind)
    return models.replace(link="identity", propensity_bound=0, variance="influence")


@dataclass(frozen=True)
class Unadjusted(OnSameFits):
    """The crude comparison, from models that see the treatment alone."""

    estimator: tk.TMLE = field(default_factory=_without_covariates, init=False)


BASELINES: dict[str, type[OnSameFits]] = {
    "unadjusted": Unadjusted,
    "g_computation": GComputation,
    "ipw": IPW,
    "aipw": AIPW,
}
