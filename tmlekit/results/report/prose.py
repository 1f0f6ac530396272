"""Sentences about a result, each derived from what was run."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from math import ceil, floor, inf, isfinite, isnan, log10
from typing import Any

import numpy as np

from tmlekit._base.disclosure import Private, is_few
from tmlekit._base.findings import Finding, shown
from tmlekit._base.formats import in_words, number
from tmlekit.estimands.plan import MeanKey
from tmlekit.results.comparisons import compared_means, locate
from tmlekit.results.gaps import gap_notes
from tmlekit.results.provenance import versions
from tmlekit.results.record import Record
from tmlekit.results.report.wording import Wording

FORMS = {
    "weighted": "inverse-probability weights and an intercept for each mean",
    "covariate": "a clever covariate for each mean",
    "single": "one clever covariate for each difference",
}


def title(result: Record) -> str:
    roles, times = result.nuisance.sample.roles, result.nuisance.sample.times
    if times is not None:
        return f"Effect of {roles.treatments[0]} on the time to {times.event_in_words}"
    return f"Effect of {_span(roles.treatments)} on {_span([s.outcome for s in roles.steps if s.outcome is not None])}"


def _span(names: Sequence[Any]) -> str:
    return in_words(names) if len(names) <= 2 else f"{names[0]} … {names[-1]}"


def finding(wording: Wording, label: str) -> str:
    """One estimate in plain words."""
    result, (factor, unit) = wording.shown, wording.scale(label)
    in_unit = "" if unit in ("", "ratio") else unit if unit == "%" else f" {unit}"
    quantity, found, plan = locate(result, label)[1], result[label], result.inference.plan
    formula, null, pair = quantity.formula, quantity.formula.null_value, compared_means(plan, quantity.formula)
    if not isfinite(found.estimate):
        return f"The data give no finite estimate of {label}."
    value, low, high = _rounded(*(v * factor for v in (found.estimate, *found.ci)))
    interval = f"{wording.interval} {low} to {high}"
    if plan.is_plain_mean(formula) and not plan.endpoints[plan.means[formula.mean].endpoint].measure:
        key = plan.means[formula.mean]
        text = f"With {_policy(result, key)}, {_measure(wording, key)} is estimated at {value}{in_unit}"
    elif formula.coefficients == (1, -1) and all(part.constant for part in formula.parts):
        first, second = (_policy(result, plan.means[next(part.means())]) for part in formula.parts)
        text = f"With {first} rather than {second}, the restricted mean time free of the event differs by {value}"
        text += f"{in_unit or ' units of time'}, up to {wording.horizon(quantity.horizon)}"
    elif pair is None:
        text = f"The estimate of {label} is {value}{in_unit}"
    else:
        change = f"{value} times as high"
        if not formula.log_scale:
            direction = "lower" if found.estimate < 0 else "higher"
            change = f"{value.removeprefix('-')}{in_unit} {direction}"
            interval = f"difference {value}, {interval}" if found.estimate < 0 else interval
        measure = _measure(wording, pair[0], odds=formula.operation == "odds_ratio")
        verb = "are" if formula.operation == "odds_ratio" else "is"
        policies = f"{_policy(result, pair[0])} rather than {_policy(result, pair[1])}"
        text = f"With {policies}, {measure} {verb} estimated to be {change}"
    doubt = " The data are compatible with no effect." * (null is not None and found.ci[0] <= null <= found.ci[1])
    return f"{text} ({'no interval can be given' if isnan(found.std_error) else interval}).{doubt}"


def _rounded(value: float, low: float, high: float) -> list[str]:
    """All to the same decimal place, which the interval's width decides."""
    if not 1e-4 < high - low < 1e12:
        return [number(v, 3) for v in (value, low, high)]
    return [f"{v:,.{max(0, 2 - floor(log10(high - low)))}f}" for v in (value, low, high)]


def _is_risk(result: Record) -> bool:
    outcome = result.nuisance.sample.outcome
    return outcome.kind == "binary" and outcome.bounds == (0, 1)


def _measure(wording: Wording, key: MeanKey, odds: bool = False) -> str:
    result = wording.shown
    sample, among = result.nuisance.sample, result.inference.plan.populations[key.population].label
    roles = sample.roles
    event = (
        f"the event by {wording.horizon(sample.endpoints[key.endpoint].horizon)}"
        if roles.survival
        else str(roles.steps[-1].outcome)
    )
    event += f" = {sample.event}" * (sample.event is not None) + f" among rows with {among}" * bool(among)
    return f"the {'odds' if odds else 'risk' if _is_risk(result) else 'mean'} of {event}"


def _policy(result: Record, key: MeanKey) -> str:
    sample, plan = result.nuisance.sample, result.inference.plan
    name, steps = plan.policies[key.policy], [a for a in plan.assignments[key.policy] if a.kind != "natural"]
    if not steps:
        return "treatment as it was given"
    codes = {end for step in steps for end in (step.values.min(), step.values.max())}
    if len(codes) > 1 or any(step.kind != "set" for step in steps):
        return f"the policy “{name}”"
    level = (sample.treatment.levels or ())[int(codes.pop())]
    return f"treatment {level} at every step" if len(steps) > 1 else f"{sample.roles.treatments[0]} = {level}"


def assumptions(result: Record) -> str:
    if own := [sentence for section in result.sections for sentence in section.assumptions]:
        return " ".join(own)
    over_time = len(result.nuisance.sample.roles.treatments) > 1
    return (
        f"A causal reading assumes that the covariates{' measured before each step' * over_time} hold all confounders, "
        "that every kind of row could have received the treatments compared, and that no row's treatment affects "
        "another's outcome. The data can speak only to the second."
    )


def methods(result: Record, include_rows: bool = False) -> str:
    added = (sentence for section in result.sections for sentence in section.methods)
    sentences = [
        *_design(result, include_rows),
        *added,
        *_models(result),
        *_targeting(result, include_rows),
        *_inference(result),
    ]
    return " ".join(shown(sentence, include_rows) for sentence in sentences)


def _design(result: Record, include_rows: bool) -> Iterator[str | Finding]:
    sample = result.nuisance.sample
    roles, steps = sample.roles, sample.roles.number(len(sample.steps) - 1)
    has_visits = steps > 1 and not roles.post_treatment
    over_time = f" over {steps} time steps, by sequential regression" if has_visits else ""
    yield (
        f"We estimated {in_words([_estimand(result, label) for label in result])} "
        f"by {result.descriptions['method']} in {sample.study_size:,} rows{over_time}."
    )
    later = roles.all_covariates[len(roles.covariates) :]
    groups = {"baseline": roles.covariates, "time-varying": later if has_visits or steps == 1 else []}
    adjusted = [
        f"{len(names):,} {kind} covariate{'s' * (len(names) > 1)} ({in_words(names)})"
        for kind, names in groups.items()
        if names
    ]
    yield f"We adjusted for {in_words(adjusted) or 'no covariates'}."
    if (history := sample.history) is not None and steps > 1:
        yield f"The models saw the baseline, the current step and {history} earlier step{'s' * (history != 1)}."
    if any(step.competing is not None for step in roles.steps):
        yield "A competing event ruled the outcome out, so risks are cumulative incidences."
    if roles.weights is not None:
        yield f"Rows were weighted by {roles.weights}."
    yield from gap_notes(result, include_rows)


def _estimand(result: Record, label: str) -> str:
    """Named from its formula, since a label can say anything."""
    formula, plan = locate(result, label)[1].formula, result.inference.plan
    kinds = {"mean": "mean", "ratio": "ratio of means", "odds_ratio": "odds ratio", "sum": "difference in means"}
    if formula.operation != "mean" and compared_means(plan, formula) is None:
        return f"“{label}”"
    kind = kinds[formula.operation]
    risks = {"mean": "risk", "ratio of means": "risk ratio", "difference in means": "risk difference"}
    among = plan.populations[plan.means[next(formula.means())].population].label
    kind = risks.get(kind, kind) if _is_risk(result) else kind
    return f"the {kind}{f' among rows with {among}' * bool(among)} ({label})"


def _models(result: Record) -> Iterator[str]:
    described, predictions, sample = result.descriptions, result.nuisance.fits[0].predictions, result.nuisance.sample
    if any(model.startswith("outcome") for model in predictions.reports):
        yield f"The outcome was modelled by {described['outcome']}."
    if any(model.startswith("treatment") for model in predictions.reports):
        what = "chance of treatment" if sample.treatment.levels else "density ratio of the shifted to the natural dose"
        source = described["treatment"] if sample.treatment.levels else described.get("shift", described["treatment"])
        same = source == described["outcome"]
        yield f"The {what} was modelled in the same way." if same else f"The {what} came from {source}."
    if predictions.observation:
        yield f"The chance of staying observed came from {described['observed']}."
    if pooled := [name for name in predictions.reports if re.fullmatch(r"\w+, (after )?steps \d+ to \d+", name)]:
        earlier = (
            ", the step before and the mean of all earlier ones" if sample.history is None else " and earlier ones"
        )
        yield (
            f"Some models were pooled over steps ({'; '.join(sorted(pooled))}). They saw the baseline, the step's "
            f"number, its covariates{earlier if sample.history != 0 else ''}."
        )
        if sample.pooled == "auto":
            yield "A step kept its own model if a score test showed that its whole history added to the pooled one."
    folds, repeats = predictions.folds.max() + 1, result.nuisance.splits
    if folds == 1:
        yield "The models were not cross-fitted."
        return
    given = f" given by {sample.roles.fold}" * (sample.roles.fold is not None)
    whole = "" if sample.fold_groups is None else ", keeping clusters whole"
    yield f"The models were cross-fitted in {folds} folds{given}{whole}."
    if repeats > 1:
        yield f"Estimates were averaged over {repeats} splits, and the spread between them was added to the variance."


def _targeting(result: Record, include_rows: bool) -> Iterator[str]:
    settings, (low, high) = result.settings, result.nuisance.sample.outcome.bounds
    is_targeted = bool(result.inference.repeats[0].means[0].roots)
    if is_targeted:
        link, form = result.descriptions["link"], FORMS[settings["fluctuation"]]
        yield f"Predictions were targeted with the {link} link{_options(settings['link'])}, using {form}."
    if is_targeted and result.clip is not None:
        # Bounds that were not given are the outcome's lowest and highest cells.
        may_show = include_rows or result.nuisance.sample.outcome.bounds_are_known
        bounds = f"[{low:.4g}, {high:.4g}]" if may_show else "its range"
        scaled = "" if (low, high) == (0, 1) else f"the outcome was scaled from {bounds} to [0, 1] and "
        yield f"For this, {scaled}initial predictions were kept at least {result.clip:.2g} from 0 and 1."
    stages = [stage for repeat in result.inference.repeats for track in repeat.tracks for stage in track.stages]
    if not any(stage.bound for stage in stages):
        yield "The weights were not bounded."
        return
    ends = dict.fromkeys(f"{pick(stage.bound for stage in stages):.3g}" for pick in (min, max))
    share, rows = max((stage.share_below(stage.bound), np.count_nonzero(stage.weight_so_far)) for stage in stages)
    observed = " and being observed" if result.nuisance.sample.times is None else ""
    effect = f"up to {number(100 * share, 2)}% of rows" if share else "no row"
    if not include_rows and is_few(ceil(round(share * rows, 6))):
        effect = Private.part(share, rows).instead
    yield (
        f"The chance of following a policy{observed} was bounded below at {' to '.join(ends)}"
        f"{' (chosen automatically)' * (settings['propensity_bound'] == 'auto')}, which affected {effect}."
    )


def _options(spec: Any) -> str:
    options = [f"{key} {value}" for key, value in spec.items() if key != "name"] if isinstance(spec, dict) else []
    return f" ({', '.join(options)})" if options else ""


def _inference(result: Record) -> Iterator[str]:
    sample, inference = result.nuisance.sample, result.inference
    software = f"We used tmlekit {versions(result.nuisance)['tmlekit']}, with seed {result.settings['seed']}."
    if np.isnan(inference.covariance).all():
        yield f"No standard errors were computed. {software}"
        return
    design = []
    if sample.clusters is not None:
        named = in_words(sample.summarised) if sample.roles.cluster is None else sample.roles.cluster
        design.append(f"{sample.clusters.max() + 1:,} clusters of {named}")
    if sample.strata is not None:
        design.append(f"{sample.strata.max() + 1:,} strata of {sample.roles.strata}")
    with_design = f", with {' in '.join(design)}" if design else ""
    yield f"Standard errors came from {result.descriptions['variance']}{with_design}."
    if inference.intervals is not None:
        kind = "were that estimator's own"
    else:
        kind = f"used the {'normal' if inference.degrees_of_freedom.min() == inf else 't'} distribution"
        if inference.within_bounds and sample.outcome.bounds_are_known:
            kind += ", with Wilson's score interval for a bounded mean"
            if inference.newcombe is not None and inference.newcombe.any():
                kind += " and Newcombe's for a difference between arms with few events"
    ratios = ", on the log scale for ratios" * any(found.log_scale for found in result.estimates.values())
    yield f"The {100 * result.confidence_level:g}% confidence intervals {kind}{ratios}."
    yield software
