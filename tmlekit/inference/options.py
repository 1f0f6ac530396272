"""The options that apply once the models are fitted."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import pydantic

from tmlekit._base.errors import OptionError
from tmlekit.data.sample import Sample
from tmlekit.engine.method import Form, FromFunction, Method
from tmlekit.engine.submodel import Link, Submodel, auto_clip
from tmlekit.estimands.plan import Plan
from tmlekit.inference.variance import VarianceEstimator, check_strata
from tmlekit.plugin.describing import describe, description_of, name_of, plugins_in, with_defaults
from tmlekit.plugin.options import Options
from tmlekit.plugin.resolving import origin, resolve

DEFAULT_VARIANCE = "influence"  # for a method that names none


def _own_copy(spec: Any) -> Any:
    """Copy the dicts and lists of a spec, so that later edits by the caller cannot reach a frozen estimator."""
    if isinstance(spec, Mapping):
        return {key: _own_copy(value) for key, value in spec.items()}
    return [_own_copy(item) for item in spec] if isinstance(spec, list | tuple) else spec


Spec = Annotated[Any, pydantic.BeforeValidator(_own_copy), pydantic.PlainSerializer(describe, when_used="json")]
Auto = Literal["auto"]


@dataclass(frozen=True)
class Components:
    """What the names among the options stand for, and how a result records them."""

    method: Method
    link: Link
    variance: VarianceEstimator | None
    options: dict[str, Any]  # as they were given
    settings: dict[str, Any]  # as plain data, with defaults spelt out
    plugins: dict[str, str]
    descriptions: dict[str, str]


class TargetingOptions(Options):
    """How fitted models become estimates. ``Result.retarget`` changes these without refitting."""

    method: Spec = "tmle"
    """The estimator: tmle (the default), aipw, ipw, g_computation, collaborative, dr_tmle or a plugin's."""
    link: Spec = "logistic"
    """The scale on which predictions are updated: logistic (the default), identity or log."""
    fluctuation: Form = "weighted"
    """Whether the density ratio is a weight, a covariate with an epsilon per arm, or one for a difference."""
    variance: Spec = None
    """The variance estimator. By default it is the method's own: finite_sample for TMLE."""
    propensity_bound: Auto | Annotated[float, pydantic.Field(ge=0, lt=1)] = "auto"
    """A bound b caps the cumulative density ratio at 1 / b, and 0 leaves it. By default it suits the sample size."""
    prediction_clip: Auto | Annotated[float, pydantic.Field(ge=0, lt=0.5)] = "auto"
    """How far a bounded link keeps initial predictions from the outcome's bounds, as a share of their distance."""
    confidence_level: Annotated[float, pydantic.Field(gt=0, lt=1)] = 0.95
    """The coverage that intervals aim at; 0.95 by default."""
    seed: pydantic.NonNegativeInt = 0
    """Decides the folds, and all else that is random; 0 by default."""
    n_jobs: Literal[-1] | pydantic.PositiveInt = -1
    """Threads to use; -1 for every core, unless the table is small. The numbers do not depend on it."""
    progress: bool = True
    """Show progress on stderr once a fit has lasted a few seconds."""

    @cached_property
    def components(self) -> Components:
        """The method, link and variance estimator that the options name."""
        is_callable = callable(self.method) and not isinstance(self.method, type)
        is_function = is_callable and not hasattr(self.method, "estimate")
        method = resolve("method", FromFunction(self.method) if is_function else self.method)
        chosen = getattr(method, "variance", DEFAULT_VARIANCE) if self.variance is None else self.variance
        link, variance = resolve("link", self.link), None if chosen is None else resolve("variance", chosen)
        options = {name: getattr(self, name) for name in TargetingOptions.model_fields}
        spelt_out = {
            "method": f"{name_of(method)}()" if is_function else with_defaults("method", self.method),
            "link": with_defaults("link", self.link),
            "variance": with_defaults("variance", chosen),
        }
        descriptions = {"title": name_of(method), "method": description_of(method), "link": description_of(link)}
        if variance is not None:
            descriptions["variance"] = description_of(variance)
        plugins = plugins_in([method, link, variance])
        return Components(method, link, variance, options, describe(options | spelt_out), plugins, descriptions)

    @pydantic.model_validator(mode="after")
    def _resolve_components(self) -> Self:
        # Resolving now reports a bad name at once, and lets workers use plugins that only this process knows.
        _ = self.components
        return self

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(getattr(self, n) == getattr(other, n) for n in type(self).model_fields)

    def __hash__(self) -> int:
        return hash((self.fluctuation, self.propensity_bound, self.prediction_clip, self.seed))


def submodel_of(options: TargetingOptions, sample: Sample) -> Submodel:
    """The link, for this outcome."""
    clip = auto_clip(sample) if options.prediction_clip == "auto" else options.prediction_clip
    return Submodel(options.components.link, sample.outcome.bounds, clip)


def check_design(options: TargetingOptions, sample: Sample, plan: Plan) -> None:
    """Refuse what the method, the link, the form or the variance does not cover. It needs no fitted model."""
    components = options.components
    for outcome in {plan.endpoints[key.endpoint].outcome or sample.outcome for key in plan.means}:
        Submodel(components.link, outcome.bounds, 0.0)
    if options.fluctuation == "single":
        plan.in_pairs()
    entry = origin(components.method)
    for estimand, methods in plan.methods.items():
        if entry is None or entry.name not in methods:
            needed = " or ".join(map(repr, methods))
            raise OptionError(f"The estimand {estimand} needs the method {needed}, not {name_of(components.method)}.")
    if (check := getattr(components.method, "check", None)) is not None:
        check(sample, plan)
    if components.variance is not None:
        check_strata(components.variance, sample)
