"""From a stored layout to today's classes. When a class changes, its reader changes with it; the layout does not."""

from dataclasses import replace
from typing import Any

import pandas as pd

from tmlekit.estimands.assignment import Assignment
from tmlekit.data.followup import FollowUp
from tmlekit.data.outcome import Outcome
from tmlekit.data.roles import Roles, StepRoles
from tmlekit.data.sample import Sample
from tmlekit.data.treatment import Treatment
from tmlekit.estimands.formulas import Formula
from tmlekit.inference.estimates import Inference, Targeted
from tmlekit.learning.contract import LearnerReport
from tmlekit.engine.nuisance import Predictions
from tmlekit.estimands.plan import MeanKey, Plan, Population, Quantity
from tmlekit.result import Result
from tmlekit.results.storage.record import SavedNuisance
from tmlekit.results.storage.writing import Document
from tmlekit.engine.submodel import Root
from tmlekit.engine.recursion import MeanEstimate
from tmlekit.engine.tracks import Stage, Track


def version_1(stored: Document) -> Result:
    models, targeting, covariates = stored["models"], stored["targeting"], stored["covariates"]
    plan = Plan(
        policies=tuple(policy["name"] for policy in stored["policies"]),
        assignments=tuple(tuple(Assignment(**step) for step in policy["steps"]) for policy in stored["policies"]),
        populations=tuple(Population(**population) for population in stored["populations"]),
        **_estimands(models),
    )
    nuisance = SavedNuisance(
        sample=_sample(stored["sample"]),
        plan=plan,
        repeats=tuple(map(_predictions, models["repeats"])),
        settings=models["settings"],
        plugins=models["plugins"],
        fingerprint=stored["fingerprint"],
        versions=stored["versions"],
        tables={name: [pd.DataFrame(table) for table in tables] for name, tables in covariates["tables"].items()},
        bounds=frozenset(map(tuple, covariates["bounds"])),
    )
    plan = replace(plan, **_estimands(targeting))
    repeats = zip(targeting["repeats"], nuisance.repeats, strict=True)
    inference = Inference(
        plan=plan,
        repeats=tuple(_targeted(repeat, nuisance.sample, plan, predictions) for repeat, predictions in repeats),
        values=targeting["values"],
        covariance=targeting["covariance"],
        degrees_of_freedom=targeting["degrees_of_freedom"],
        intervals=targeting["intervals"],
        split_variance=targeting["split_variance"],
    )
    result = Result(
        nuisance=nuisance,
        inference=inference,
        options=targeting["settings"],
        settings=targeting["settings"] | models["settings"],
        clip=targeting["clip"],
        warnings=tuple(targeting["warnings"]),
        plugins=targeting["plugins"],
    )
    # Fills the cached property, which could not be worked out again without the code of a tk.Function.
    vars(result)["untargeted"] = dict(targeting["untargeted"])
    return result


def _sample(stored: Document) -> Sample:
    steps, treatment = stored["steps"], stored["treatment"]
    by_step = tuple(StepRoles(interim=step["interim"], **_with_tuples(step["columns"])) for step in steps)
    return Sample(
        roles=Roles(steps=by_step, survival=stored["survival"], **_with_tuples(stored["columns"])),
        outcome=Outcome(**_with_tuples(stored["outcome"])),
        treatment=Treatment(**_with_tuples(treatment)),
        steps=tuple(
            FollowUp(rows=step["rows"], observed=step["observed"], continues=step["continues"], outcome=step["outcome"])
            for step in steps
        ),
        received=tuple(step["received"] for step in steps),
        weights=stored["weights"],
        clusters=stored["clusters"],
        given_folds=stored["given_folds"],
        gaps=tuple((name, count) for name, count in stored["gaps"]),
        event=stored["event"],
        history=stored["history"],
    )


def _with_tuples(stored: Document) -> Document:
    return {key: _tupled(value) for key, value in stored.items()}


def _tupled(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


def _estimands(stored: Document) -> Document:
    return {
        "means": tuple(MeanKey(policy=p, population=group, horizon=last) for p, group, last in stored["means"]),
        "quantities": tuple(Quantity(**q | {"formula": _formula(q["formula"])}) for q in stored["quantities"]),
    }


def _formula(stored: Document) -> Formula:
    return Formula(**_with_tuples(stored | {"parts": [_formula(part) for part in stored["parts"]]}))


def _predictions(stored: Document) -> Predictions:
    names = ("propensities", "treatment_ratios", "observation", "outcomes")
    arrays: Document = {name: {_tupled(key): array for key, array in stored[name]} for name in names}
    reports = {
        report["model"]: LearnerReport(candidates=report["candidates"], warnings=report["warnings"])
        for report in stored["reports"]
    }
    return Predictions(folds=stored["folds"], reports=reports, **arrays)


def _targeted(stored: Document, sample: Sample, plan: Plan, predictions: Predictions) -> Targeted:
    tracks, means = [], []
    for key, mean in zip(plan.means, stored["means"], strict=True):
        stages = tuple(
            Stage(follow_up=sample.steps[step], assignment=plan.assignments[key.policy][step], **stage)
            for step, stage in enumerate(mean["steps"])
        )
        initial = tuple(predictions.outcomes[key.policy, key.horizon, step] for step in range(len(stages)))
        mask = plan.populations[key.population].mask
        tracks.append(Track(key=key, stages=stages, initial=initial, weights=mean["weights"], population=mask))
        means.append(
            MeanEstimate(
                value=mean["value"],
                influence=mean["influence"],
                predictions=tuple(mean["predictions"]),
                targets=tuple(mean["targets"]),
                roots=tuple(Root(**root) for root in mean["roots"]),
            )
        )
    return Targeted(tracks=tracks, means=means, values=stored["values"], find_influence=stored["influence"].view)
