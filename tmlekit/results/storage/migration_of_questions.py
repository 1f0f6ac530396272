"""Format 2 had keys for particular questions. Format 3 holds the same as the details of each question's plugin."""

from copy import copy
from typing import Any

from tmlekit.data.endpoints import TIME_LOST

Document = dict[str, Any]


def with_questions_as_details(fit: Document) -> Document:
    """One fit of format 2, in format 3."""
    sample, question, predictions = (copy(fit[key]) for key in ("sample", "question", "predictions"))
    sample["columns"], sample["details"] = copy(sample["columns"]), {}
    question["assignments"] = [[copy(step) for step in steps] for steps in question["assignments"]]
    _mediators(sample, question, predictions)
    _time_to_event(sample, question, predictions)
    _sites(sample, question, predictions)
    _coefficients(question)
    return fit | {"sample": sample, "question": question, "predictions": predictions}


def _mediators(sample: Document, question: Document, predictions: Document) -> None:
    columns = sample["columns"]
    if mediators := columns.pop("mediators", None):
        columns["steps"] = [columns["steps"][0], columns["steps"][1] | {"repeats_treatment": True}]
        columns["named"] = [("a mediator", mediators)]
        sample["details"]["mediation"] = {"mediators": mediators}
    for steps in question["assignments"]:
        for step, assignment in enumerate(steps):
            if assignment.pop("crosses_worlds", False):
                assignment["entering"] = dict(predictions["propensities"])[step][int(steps[step - 1]["values"][0, 0])]


def _time_to_event(sample: Document, question: Document, predictions: Document) -> None:
    outcome, watch = sample["columns"].pop("time_to_event", None), dict(predictions.pop("under_observation", ()))
    question.pop("time_lost", None)
    question["endpoints"] = sample["endpoints"] = [
        {
            "step": endpoint["step"],
            "horizon": endpoint["horizon"],
            "measure": TIME_LOST if endpoint.get("is_time_lost") else "",
            "is_modelled": outcome is not None,
        }
        for endpoint in sample["endpoints"]
    ]
    if outcome is None:
        return
    names = [outcome[key] for key in ("time", "status", "entry") if outcome[key] is not None]
    sample["columns"]["named"] = [("the outcome", names)]
    sample["times"] = sample["times"] | {"event": outcome["event"], "time_column": names[0], "status_column": names[1]}
    sample["details"]["time_to_event"] = {"censored": outcome["censored"]}
    selection = predictions["selection"] = copy(predictions["selection"])
    details = {
        "under_observation": [watch[policy] for policy in sorted(watch)],
        "share_bounded": selection.pop("share_bounded") if selection else 0.0,
    }
    predictions["details"] = {"time_to_event": details}


def _sites(sample: Document, question: Document, predictions: Document) -> None:
    sample["summarised"] = sample.pop("sites", [])
    if (factors := sample.pop("carrying", None)) is None:
        return
    sample["details"]["sites"] = {"factors": factors}
    changed = [policy for policy, steps in enumerate(question["assignments"]) if steps[0]["kind"] != "natural"]
    for policy in changed:
        question["assignments"][policy][0]["factor"] = factors
    predictions["treatment_ratios"] = [
        ((policy, step), ratio * factors if step == 0 and policy in changed else ratio)
        for (policy, step), ratio in predictions["treatment_ratios"]
    ]


def _coefficients(question: Document) -> None:
    """A projection's intercept held its profiles, and each coefficient of a working model held that model."""
    quantities = [copy(quantity) for quantity in question["quantities"]]
    last = {quantity["label"]: quantity for quantity in quantities}
    details: dict[str, Document] = {}
    for quantity in quantities:
        family, formula, profiles = quantity["family"], quantity["formula"], quantity.pop("profiles", None)
        if profiles is not None:
            details[family] = {"projections": [own | {"points": dict(own["points"])} for own in profiles]}
            quantity["null"] = None
        elif "projections" in details.get(family, ()):
            quantity["null"] = "zero"
        elif family and formula.get("model") and _share_their_parts(family, last):
            details[family] = {"msm": {key: formula["model"][key] for key in ("formula", "policies", "horizons")}}
            quantity["null"] = "zero" if formula["is_contrast"] else None
    question["quantities"] = [quantity | {"formula": _formula(quantity["formula"])} for quantity in quantities]
    question["details"] = list(details.items())


def _share_their_parts(family: str, last: dict[str, Document]) -> bool:
    """Coefficients do, unlike subgroups."""
    parts = [quantity["formula"]["parts"] for quantity in last.values() if quantity["family"] == family]
    return all(own == parts[0] for own in parts)


def _formula(old: Document) -> Document:
    new: Document = old | {"parts": [_formula(part) for part in old["parts"]]}
    if (model := new.pop("model", None)) is None:
        return new
    return new | {"operation": "root", "equation": ("score", {key: model[key] for key in ("link", "terms", "weights")})}
