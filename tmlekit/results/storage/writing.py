"""A result in the current layout. Every key is spelt out: to change one, raise the version and add a reader."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tmlekit.data.sample import Sample
from tmlekit.estimands.formulas import Formula
from tmlekit.inference.estimates import Targeted
from tmlekit.engine.nuisance import Predictions
from tmlekit.estimands.plan import Plan
from tmlekit.results.storage.record import SavedNuisance, bounds_used, versions

if TYPE_CHECKING:
    from tmlekit.result import Result

Document = dict[str, Any]


def document(result: Result) -> Document:
    nuisance, inference = result.nuisance, result.inference
    return {
        "fingerprint": result.fingerprint,
        "versions": versions(nuisance),
        "sample": _sample(nuisance.sample),
        "policies": _policies(nuisance.plan),
        "populations": [
            {"label": group.label, "mask": group.mask, "subgroup": group.subgroup, "treated_with": group.treated_with}
            for group in nuisance.plan.populations
        ],
        "models": {
            "settings": nuisance.settings,
            "plugins": nuisance.plugins,
            **_estimands(nuisance.plan),
            "repeats": [_predictions(predictions) for predictions in nuisance.repeats],
        },
        "targeting": {
            "settings": {name: result.settings[name] for name in result.options},
            "plugins": result.plugins,
            "clip": result.clip,
            "warnings": result.warnings,
            **_estimands(inference.plan),
            "values": inference.values,
            "covariance": inference.covariance,
            "degrees_of_freedom": inference.degrees_of_freedom,
            "intervals": inference.intervals,
            "split_variance": inference.split_variance,
            "untargeted": list(result.untargeted.items()),
            "repeats": [_targeted(repeat) for repeat in inference.repeats],
        },
        "covariates": _covariate_tables(result),
    }


def _sample(sample: Sample) -> Document:
    roles, outcome, treatment = sample.roles, sample.outcome, sample.treatment
    return {
        "columns": {
            "covariates": [_name(name) for name in roles.covariates],
            "weights": _name(roles.weights),
            "cluster": _name(roles.cluster),
            "fold": _name(roles.fold),
        },
        "survival": roles.survival,
        "event": _name(sample.event),
        "history": sample.history,
        "outcome": {"kind": outcome.kind, "bounds": outcome.bounds, "bounds_are_known": outcome.bounds_are_known},
        "treatment": {
            "levels": treatment.levels and [_name(level) for level in treatment.levels],
            "has_reference": treatment.has_reference,
            "is_yes_no": treatment.is_yes_no,
        },
        "steps": [
            {
                "columns": {
                    "time_varying": [_name(name) for name in names.time_varying],
                    "treatment": _name(names.treatment),
                    "observed": _name(names.observed),
                    "outcome": _name(names.outcome),
                    "competing": _name(names.competing),
                },
                "interim": names.interim,
                "rows": step.rows,
                "observed": step.observed,
                "continues": step.continues,
                "outcome": step.outcome,
                "received": received,
            }
            for names, step, received in zip(roles.steps, sample.steps, sample.received, strict=True)
        ],
        "weights": sample.weights,
        "clusters": sample.clusters,
        "given_folds": sample.given_folds,
        "gaps": [(_name(name), count) for name, count in sample.gaps],
    }


def _name(name: Any) -> Any:
    """A tuple would come back as a list, which can name nothing."""
    return str(name) if isinstance(name, tuple) else name


def _policies(plan: Plan) -> list[Document]:
    return [
        {
            "name": name,
            "steps": [
                {
                    "kind": step.kind,
                    "values": step.values,
                    "probabilities": step.probabilities,
                    "received": step.received,
                    "follows": step.follows,
                    "by_natural_level": step.by_natural_level,
                }
                for step in steps
            ],
        }
        for name, steps in zip(plan.policies, plan.assignments, strict=True)
    ]


def _estimands(plan: Plan) -> Document:
    return {
        "means": [(key.policy, key.population, key.horizon) for key in plan.means],
        "quantities": [
            {
                "label": quantity.label,
                "horizon": quantity.horizon,
                "formula": _formula(quantity.formula),
                "requested": quantity.requested,
                "family": quantity.family,
            }
            for quantity in plan.quantities
        ],
    }


def _formula(formula: Formula) -> Document:
    return {
        "operation": formula.operation,
        "parts": [_formula(part) for part in formula.parts],
        "mean": formula.mean,
        "coefficients": formula.coefficients,
        "constant": formula.constant,
    }


def _predictions(predictions: Predictions) -> Document:
    return {
        "folds": predictions.folds,
        "propensities": list(predictions.propensities.items()),
        "treatment_ratios": list(predictions.treatment_ratios.items()),
        "observation": list(predictions.observation.items()),
        "outcomes": list(predictions.outcomes.items()),
        "reports": [
            {"model": model, "candidates": list(report.candidates), "warnings": list(report.warnings)}
            for model, report in predictions.reports.items()
        ],
    }


def _targeted(targeted: Targeted) -> Document:
    means = [
        {
            "value": mean.value,
            "influence": mean.influence,
            "weights": track.weights,
            "predictions": mean.predictions,
            "targets": mean.targets,
            "roots": [{"epsilon": root.epsilon, "score": root.score, "status": root.status} for root in mean.roots],
            "steps": [
                {
                    "entering": stage.entering,
                    "ratio": stage.ratio,
                    "clever": stage.clever,
                    "fitted": stage.fitted,
                    "bound": stage.bound,
                    "auto_bound": stage.auto_bound,
                }
                for stage in track.stages
            ],
        }
        for track, mean in zip(targeted.tracks, targeted.means, strict=True)
    ]
    return {"values": targeted.values, "influence": targeted.influence, "means": means}


def _covariate_tables(result: Result) -> Document:
    nuisance = result.nuisance
    tables: Mapping[str, Any]
    if isinstance(nuisance, SavedNuisance):
        tables, bounds = nuisance.tables, nuisance.bounds
    else:
        each = [result.diagnostics, *map(result.diagnostics.for_repeat, range(1, len(nuisance.repeats)))]
        tables = {"balance": [one.balance for one in each], "overlap_profile": [one.overlap_profile for one in each]}
        bounds = bounds_used(result)
    columns = {name: [frame.to_dict("list") for frame in frames] for name, frames in tables.items()}
    return {"bounds": sorted(bounds), "tables": columns}
