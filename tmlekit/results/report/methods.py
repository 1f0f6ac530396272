"""The methods paragraph, derived from what was run."""

from __future__ import annotations

import re
from collections.abc import Iterator
from math import ceil, inf
from typing import Any

import numpy as np

from tmlekit._base.disclosure import Private, is_few
from tmlekit._base.findings import Finding, shown
from tmlekit._base.formats import in_words, number, plural
from tmlekit.results.comparisons import compared_means, locate
from tmlekit.results.gaps import gap_notes
from tmlekit.results.provenance import versions
from tmlekit.results.record import Record
from tmlekit.results.units import is_risk

FORMS = {
    "weighted": "inverse-probability weights and an intercept for each mean",
    "covariate": "a clever covariate for each mean",
    "single": "one clever covariate for each difference",
}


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
        f"{plural(len(names), f'{kind} covariate')} ({in_words(names)})" for kind, names in groups.items() if names
    ]
    yield f"We adjusted for {in_words(adjusted) or 'no covariates'}."
    if (history := sample.history) is not None and steps > 1:
        yield f"The models saw the baseline, the current step and {plural(history, 'earlier step')}."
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
    kind = risks.get(kind, kind) if is_risk(result) else kind
    return f"the {kind} among rows with {among} ({label})" if among else f"the {kind} ({label})"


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
    given = "" if sample.roles.fold is None else f" given by {sample.roles.fold}"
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
    how = " (chosen automatically)" if settings["propensity_bound"] == "auto" else ""
    yield (
        f"The chance of following a policy{observed} was bounded below at {' to '.join(ends)}"
        f"{how}, which affected {effect}."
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
    ratios = ", on the log scale for ratios" if any(found.log_scale for found in result.estimates.values()) else ""
    yield f"The {100 * result.confidence_level:g}% confidence intervals {kind}{ratios}."
    yield software
