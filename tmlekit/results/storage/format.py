"""Format 3 of a saved result, declared once for writing and reading.

It holds the sample, the question, the models' predictions and the estimates. What follows from those, such as the
clever covariates, is worked out again. The keys are fixed: when an attribute is renamed, map the key to it. To change
what a key means, raise the version and add a migration.
"""

from dataclasses import replace
from typing import Any

import pandas as pd

from tmlekit._base.errors import DataError
from tmlekit.data.endpoints import Endpoint
from tmlekit.data.event_times import EventTimes
from tmlekit.data.followup import FollowUp
from tmlekit.data.outcome import Outcome
from tmlekit.data.roles import Roles, StepRoles
from tmlekit.data.sample import GapsByDesign, Sample
from tmlekit.data.treatment import Treatment
from tmlekit.engine.clever import lay_tracks
from tmlekit.engine.nuisance import CovariateSummaries, Fit, Nuisance, Predictions, Selection
from tmlekit.engine.recursion import MeanEstimate
from tmlekit.engine.submodel import Root
from tmlekit.estimands.assignment import Assignment
from tmlekit.estimands.crossings import Crossing, JoinedWoodruff, Woodruff
from tmlekit.estimands.equations import ScoreEquation
from tmlekit.estimands.formulas import Formula
from tmlekit.estimands.inversions import Fieller, OnLogits
from tmlekit.estimands.plan import MeanKey, Plan, Population, Quantity
from tmlekit.inference.estimates import Inference, Targeted, plan_under, tested_repeat
from tmlekit.inference.intervals import Estimate
from tmlekit.learning.contract import LearnerReport
from tmlekit.results.diagnostics import balance
from tmlekit.results.diagnostics.measured import measured
from tmlekit.results.provenance import bounds_used, fingerprint, versions
from tmlekit.results.record import Record
from tmlekit.results.storage.codecs import NAME, PLAIN, Codec, entry, keyed, many, one_of
from tmlekit.results.storage.sections import FINDING, SECTION

NAMES = many(NAME)
TABLE = Codec(lambda frame: frame.to_dict("list"), pd.DataFrame)

STEP_COLUMNS = entry(
    StepRoles,
    time_varying=NAMES,
    treatment=NAME,
    observed=NAME,
    outcome=NAME,
    competing=NAME,
    interim=PLAIN,
    repeats_treatment=PLAIN,
)
COLUMNS = entry(
    Roles,
    covariates=NAMES,
    steps=many(STEP_COLUMNS),
    survival=PLAIN,
    weights=NAME,
    cluster=NAME,
    fold=NAME,
    strata=NAME,
    grid=many(),
    named=Codec(
        lambda named: keyed(item=NAMES).write(dict(named)), lambda stored: tuple(keyed(item=NAMES).read(stored).items())
    ),
    also_read=NAMES,
    labelled=NAMES,
)
OUTCOME = entry(Outcome, kind=PLAIN, bounds=many(), bounds_are_known=PLAIN, called=PLAIN)
FOLLOW_UP = entry(FollowUp, rows=PLAIN, observed=PLAIN, continues=PLAIN, outcome=PLAIN)
ENDPOINTS = many(
    entry(
        Endpoint,
        step=PLAIN,
        horizon=PLAIN,
        measure=PLAIN,
        is_modelled=PLAIN,
        outcome=OUTCOME,
        follow_up=FOLLOW_UP,
        threshold=many(),
    )
)
TIMES = entry(
    EventTimes,
    exit=PLAIN,
    ending=PLAIN,
    entry=PLAIN,
    unit=PLAIN,
    competing=NAMES,
    event=NAMES,
    time_column=NAME,
    status_column=NAME,
)
SAMPLE = entry(
    Sample,
    columns=("roles", COLUMNS),
    outcome=OUTCOME,
    treatment=entry(Treatment, levels=NAMES, has_reference=PLAIN, is_yes_no=PLAIN),
    follow_up=("steps", many(FOLLOW_UP)),
    endpoints=ENDPOINTS,
    times=TIMES,
    received=many(),
    weights=PLAIN,
    clusters=PLAIN,
    strata=PLAIN,
    given_folds=PLAIN,
    gaps=many(NAMES),
    event=NAME,
    history=PLAIN,
    summarised=NAMES,
    details=PLAIN,
    imputed=many(NAMES),
    by_design=many(entry(GapsByDesign, name=NAME, count=PLAIN, by=NAMES)),
    splits_clusters=PLAIN,
    target_weights=PLAIN,
    pooled=PLAIN,
)

FORMULA: Codec = entry(
    Formula,
    operation=PLAIN,
    parts=many(Codec(lambda part: FORMULA.write(part), lambda part: FORMULA.read(part))),
    mean=PLAIN,
    coefficients=many(),
    constant=PLAIN,
    is_contrast=PLAIN,
    equation=one_of(
        score=(ScoreEquation, entry(ScoreEquation, link=PLAIN, terms=many(many()), weights=many())),
        crossing=(Crossing, entry(Crossing, level=PLAIN, points=many(), places=many(), bandwidth=PLAIN, bounds=many())),
    ),
    term=PLAIN,
    unit=PLAIN,
    inversion=one_of(
        fieller=(Fieller, entry(Fieller)),
        woodruff=(Woodruff, entry(Woodruff)),
        joined_woodruff=(JoinedWoodruff, entry(JoinedWoodruff)),
        on_logits=(OnLogits, entry(OnLogits, no_effect=PLAIN)),
    ),
)
ASSIGNMENT = entry(
    Assignment,
    kind=PLAIN,
    values=PLAIN,
    probabilities=PLAIN,
    received=PLAIN,
    follows=PLAIN,
    by_natural_level=PLAIN,
    factor=PLAIN,
    entering=PLAIN,
    propensity_term=PLAIN,
)
POPULATION = entry(
    Population,
    label=PLAIN,
    mask=PLAIN,
    subgroup=PLAIN,
    treated_with=PLAIN,
    weights=PLAIN,
    propensity_term=PLAIN,
    basis=PLAIN,
    term=PLAIN,
)
QUANTITY = entry(
    Quantity,
    label=PLAIN,
    horizon=PLAIN,
    formula=FORMULA,
    requested=PLAIN,
    family=PLAIN,
    axis=PLAIN,
    position=PLAIN,
    null=PLAIN,
)
QUESTION = entry(
    Plan,
    policies=many(),
    assignments=many(many(ASSIGNMENT)),
    populations=many(POPULATION),
    means=many(Codec(list, lambda stored: MeanKey(*stored))),
    quantities=many(QUANTITY),
    endpoints=ENDPOINTS,
    details=keyed(),
    methods=keyed(item=many()),
)

PREDICTIONS = entry(
    Predictions,
    folds=PLAIN,
    propensities=keyed(),
    treatment_ratios=keyed(many()),
    observation=keyed(many()),
    outcomes=keyed(many()),
    endpoint_values=keyed(),
    own_observation=keyed(many()),
    curved_confounding=keyed(many()),
    population_ratio=PLAIN,
    details=PLAIN,
    selection=entry(Selection, weights=PLAIN, terms=PLAIN),
    reports=keyed(item=entry(LearnerReport, candidates=many(), warnings=many())),
)
FIT = entry(
    Fit,
    sample=SAMPLE,
    question=("plan", QUESTION),
    predictions=PREDICTIONS,
    imputation=PLAIN,
    covariates=(
        "saved",
        entry(CovariateSummaries, fingerprint=PLAIN, balance=TABLE, overlap_profile=TABLE, bounds=many()),
    ),
)
MODELS = entry(
    Nuisance,
    fits=many(FIT),
    settings=PLAIN,
    plugins=PLAIN,
    descriptions=PLAIN,
    findings=many(FINDING),
    versions=PLAIN,
    baseline=("saved_baseline", TABLE),
)

MEAN = entry(
    MeanEstimate,
    value=PLAIN,
    influence=PLAIN,
    predictions=many(),
    targets=many(),
    roots=many(entry(Root, epsilon=PLAIN, score=PLAIN, status=PLAIN)),
)
ESTIMATES = entry(
    dict,
    by_fit=("repeats", many(entry(dict, means=many(MEAN), values=PLAIN, gradient=PLAIN))),
    values=PLAIN,
    covariance=PLAIN,
    degrees_of_freedom=PLAIN,
    intervals=PLAIN,
    split_variance=PLAIN,
    within_bounds=PLAIN,
    missing_information=PLAIN,
    newcombe=PLAIN,
    tested=entry(dict, values=PLAIN, covariance=PLAIN, degrees_of_freedom=PLAIN, intervals=PLAIN, split_variance=PLAIN),
)
ESTIMATE = entry(
    Estimate,
    estimate=PLAIN,
    std_error=PLAIN,
    ci=many(),
    p_value=PLAIN,
    log_scale=PLAIN,
    degrees_of_freedom=PLAIN,
    excluded=many(),
)
RESULT = entry(
    dict,
    models=("nuisance", MODELS),
    estimates=("inference", ESTIMATES),
    options=PLAIN,
    settings=PLAIN,
    clip=PLAIN,
    findings=many(FINDING),
    sections=("fixed_sections", many(SECTION)),
    plugins=PLAIN,
    descriptions=PLAIN,
    untargeted=("saved_untargeted", keyed()),
    unadjusted=("saved_unadjusted", keyed(item=ESTIMATE)),
    alternative=Codec(lambda record: write(record), lambda stored: read(stored)),
)


def write(record: Record) -> Any:
    """A record as plain data and arrays. The covariates give way to what was worked out from them."""
    nuisance = record.nuisance
    fits = tuple(replace(fit, saved=fit.saved or _summaries(record, at)) for at, fit in enumerate(nuisance.fits))
    baseline = nuisance.saved_baseline if nuisance.recorded is None else measured(record)
    stored = replace(
        record,
        nuisance=replace(nuisance, fits=fits, versions=versions(nuisance), saved_baseline=baseline),
        options={name: None if given is None else record.settings[name] for name, given in record.options.items()},
        saved_untargeted=record.untargeted,
        saved_unadjusted=_unadjusted(record),
        fixed_sections=record.sections,
    )
    return RESULT.write(stored)


def read(stored: Any) -> Record:
    """The inverse of ``write``."""
    parts = RESULT.read(stored)
    nuisance, estimates, options = parts["nuisance"], parts["inference"], parts["options"]
    repeats = []
    for fit, own in zip(nuisance.fits, estimates["repeats"], strict=True):
        plan = plan_under(fit, options["fluctuation"])
        tracks = lay_tracks(fit.sample, plan, fit.predictions, options["propensity_bound"], fit.sample.weights)
        repeats.append(Targeted(plan, tracks, **own))
    if (tested := estimates.get("tested")) is not None:
        estimates["tested"] = Inference(tuple(map(tested_repeat, repeats)), **tested)
    if (alternative := parts.get("alternative")) is not None:
        parts["nuisance"] = replace(nuisance, alternative=alternative.nuisance)
    return Record(**parts | {"inference": Inference(**estimates | {"repeats": tuple(repeats)})})


def _unadjusted(record: Record) -> dict[str, Estimate] | None:
    try:
        return record.unadjusted
    except DataError:
        return None


def _summaries(record: Record, repeat: int) -> CovariateSummaries:
    return CovariateSummaries(
        fingerprint(record.nuisance.fits[repeat]),
        balance.balance(record, repeat),
        balance.overlap_profile(record, repeat),
        bounds_used(record.inference.repeats[repeat]),
    )
