"""From each earlier format of a saved result to the next. A migration is never removed."""

import re
from contextlib import suppress
from typing import Any

import numpy as np

from tmlekit._base.errors import TmlekitError
from tmlekit._base.findings import HEAVY_ROWS, POSITIVITY, WITHHELD
from tmlekit.plugin.describing import description_of, name_of
from tmlekit.plugin.registry import Kind
from tmlekit.plugin.resolving import resolve
from tmlekit.results.storage.migration_of_questions import with_questions_as_details
from tmlekit.results.summary import component_name

Document = dict[str, Any]

DESCRIBED: dict[str, tuple[Kind, str]] = {
    "outcome": ("outcome_learner", "outcome_learner"),
    "treatment": ("propensity_learner", "propensity_learner"),
    "observed": ("propensity_learner", "observation_learner"),
    "method": ("method", "method"),
    "link": ("link", "link"),
    "variance": ("variance", "variance"),
}

# The warnings of formats 1 and 2 that are known to quote no cell and no count of people, and the openings of others.
HARMLESS = re.compile(
    "A few rows carry |Targeting |All who follow |No interval is given |The answer depends on why |The covariate '"
    r"|The model of treatment gives |The sample size is only |There are only \d+ clusters|Those who follow the policy "
    r"|In \d+ of the strata |Some targeted predictions |.* divides by an effect that lies within "
)
OPENING = re.compile(r"Positivity is in doubt for .*?(?=: )|(?:Column|The weight) '.*?'(?= is )")


def from_version_1(old: Document) -> Document:
    """Format 1 had one sample for all splits, knew means by their last step, and knew only TMLE."""
    models, targeting = old["models"], old["targeting"]
    sample = _sample(old["sample"])
    endpoint_at = {endpoint["step"]: position for position, endpoint in enumerate(sample["endpoints"])}
    question = {
        "policies": [policy["name"] for policy in old["policies"]],
        "assignments": [policy["steps"] for policy in old["policies"]],
        "populations": old["populations"],
        "means": [(policy, population, endpoint_at[step]) for policy, population, step in models["means"]],
        "quantities": [quantity | {"formula": _formula(quantity["formula"])} for quantity in models["quantities"]],
    }
    fits = [
        {
            "sample": sample,
            "question": question,
            "predictions": _predictions(predictions, endpoint_at),
            "covariates": {
                "fingerprint": old["fingerprint"],
                "bounds": sorted({bound for *_, bound in old["covariates"]["bounds"]}),
                **{name: tables[repeat] for name, tables in old["covariates"]["tables"].items()},
            },
        }
        for repeat, predictions in enumerate(models["repeats"])
    ]
    options = {"method": "tmle", **targeting["settings"]}
    descriptions = _descriptions(options | models["settings"])
    estimates = ("values", "covariance", "degrees_of_freedom", "intervals", "split_variance")
    return {
        "models": {
            "fits": fits,
            "settings": models["settings"],
            "plugins": models["plugins"],
            "descriptions": descriptions,
            "versions": old["versions"],
        },
        "estimates": {"by_fit": [*map(_estimates, targeting["repeats"])], **{key: targeting[key] for key in estimates}},
        "options": options,
        "settings": options | models["settings"],
        "descriptions": descriptions,
        **{key: targeting[key] for key in ("clip", "warnings", "plugins", "untargeted")},
    }


def _sample(old: Document) -> Document:
    steps = old["steps"]
    numbers = np.cumsum([not step["interim"] for step in steps]).tolist()
    by_step = [step["columns"] | {"interim": step["interim"]} for step in steps]
    unchanged = ("outcome", "treatment", "weights", "clusters", "given_folds", "gaps", "event", "history")
    return {
        "columns": old["columns"] | {"steps": by_step, "survival": old["survival"]},
        "follow_up": [{key: step[key] for key in ("rows", "observed", "continues", "outcome")} for step in steps],
        "endpoints": [
            {"step": at, "horizon": numbers[at]} for at, names in enumerate(by_step) if names["outcome"] is not None
        ],
        "received": [step["received"] for step in steps],
        **{key: old[key] for key in unchanged},
    }


def _formula(old: Document) -> Document:
    is_contrast = old["operation"] != "mean" and not old["constant"]
    return old | {"parts": [_formula(part) for part in old["parts"]], "is_contrast": is_contrast}


def _predictions(old: Document, endpoint_at: dict[int, int]) -> Document:
    return old | {
        "outcomes": [((policy, endpoint_at[last], step), array) for (policy, last, step), array in old["outcomes"]],
        "reports": [
            (report["model"], {"candidates": report["candidates"], "warnings": report["warnings"]})
            for report in old["reports"]
        ],
    }


def _estimates(old: Document) -> Document:
    means = [
        {key: mean[key] for key in ("value", "influence", "predictions", "targets", "roots")} for mean in old["means"]
    ]
    # It stored the quantities' influence values, which are those of the means times the gradient.
    regular = np.isfinite(old["influence"]).all(axis=0)
    of_means = np.column_stack([mean["influence"] for mean in means])
    gradient = np.full((len(regular), len(means)), np.nan)
    gradient[regular] = np.linalg.lstsq(of_means, old["influence"][:, regular])[0].T
    return {"means": means, "values": old["values"], "gradient": gradient}


def _descriptions(settings: Document) -> dict[str, str]:
    """Components describe themselves if they are installed, and otherwise go by their names."""
    found = {role: component_name(settings[option]) for role, (_, option) in DESCRIBED.items()}
    found["title"] = name_of(resolve("method", settings["method"]))
    for role, (kind, option) in DESCRIBED.items():
        with suppress(TmlekitError):
            found[role] = description_of(resolve(kind, settings[option]), role)
    return found


def from_version_2(old: Document) -> Document:
    """Format 2 held each warning as one text, written for the analyst, and had keys for particular questions."""
    new, models = dict(old), dict(old["models"])
    new["findings"] = [_finding(text) for text in new.pop("warnings")]
    models["findings"] = [_finding(warning["text"]) for warning in models.pop("warnings", ())]
    if models["fits"][0]["sample"].get("times") is not None:
        # It gave Newcombe's interval to every difference in a time to an event.
        new["estimates"] = old["estimates"] | {"newcombe": np.ones(len(old["estimates"]["values"]), dtype=bool)}
    models["fits"] = [with_questions_as_details(fit) for fit in models["fits"]]
    alternative = old.get("alternative")
    return new | {"models": models, "alternative": alternative and from_version_2(alternative)}


def _finding(text: str) -> Document:
    topic = "other"
    if text.startswith("Positivity") or "almost no chance of being event-free" in text:
        topic = POSITIVITY
    elif text.startswith("A few rows carry"):
        topic = HEAVY_ROWS
    if HARMLESS.match(text):
        return {"topic": topic, "text": text}
    about = f", which begins “{opening[0]}”" if (opening := OPENING.match(text)) else ""
    return {"topic": topic, "text": f"An earlier release gave a warning{about}. {WITHHELD}", "detail": text}


MIGRATIONS = {1: from_version_1, 2: from_version_2}
