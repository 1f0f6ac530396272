"""Runs a scan: the shared models here, the batches wherever they are sent, and then the leading findings in full."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import tmlekit as tk

from .blocks import Job, Rows, run_batch
from .columns import MOST_IN_BLOCK, Block, Columns, Source
from .ground import Ground, lay_ground
from .options import FEW, ScanOptions, check_estimator, check_roles, is_default
from .question import Question
from .report import methods_of
from .result import Scan
from .rows import NUMBERS
from .store import Shelf
from .terms import shared_terms

MOST_TREATMENTS = 25  # in a batch; each has its own propensity to fit
MOST_PAIRS = 50_000_000


def scan(
    estimator: tk.TMLE,
    data: Any,
    columns: Mapping[str, Any],
    store: str | os.PathLike[str] | None,
    client: Any,
    **arguments: Any,
) -> Scan:
    """Behind ``TMLE.scan``."""
    outcomes, treatments = _either(columns, "outcome"), _either(columns, "treatment")
    question = _question(estimator, Source(data), outcomes, treatments, ScanOptions(**arguments))
    fingerprinter = tk.Fingerprinter()
    shelf = None if store is None else Shelf.of(Path(store), question, fingerprinter)
    with tk.spreading(estimator.n_jobs, client, threads=True):
        grounds, findings = lay_ground(
            estimator, question.table, question.options, question.outcomes, question.treatments
        )
        grounds = _with_shared_terms(question, grounds)
        job: Job | bytes = Job(estimator, question.options.estimands, grounds)
        if client is not None:
            fingerprinter.of_estimator(estimator)
            job = tk.pickled(job, fingerprinter.user_modules, "A learner")
        frame = _run_batches(question, job, shelf)
    first = grounds[0]
    if first.outcome_terms is not None or first.exposure_terms is not None or len(grounds) > 1:
        findings += question.refit_leading(frame)
    for finding in findings:
        if finding.severity == "warning":
            warnings.warn(finding.warning(), stacklevel=3)
    shared = tuple(dict.fromkeys(finding.text for finding in findings if finding.severity == "warning"))
    methods = methods_of(question, grounds)
    return Scan(frame, question.options.estimands, estimator.confidence_level, methods, shared, question)


def _either(columns: Mapping[str, Any], role: str) -> Any:
    one, many = columns[role], columns[f"{role}s"]
    if (one is None) == (many is None) or not (one is None or np.isscalar(one)):
        raise tk.OptionError(f"Give a scan either one column as `{role}`, or several as `{role}s`.")
    return many if one is None else [one]


def _question(estimator: tk.TMLE, data: Source, outcomes: Any, treatments: Any, options: ScanOptions) -> Question:
    check_estimator(estimator)
    roles = options.analysis("(outcome)", "(treatment)").roles
    shared = [name for name in roles.columns if name not in ("(outcome)", "(treatment)")]
    extra = [name for name in estimator.supports.extra_columns if name not in shared]
    data.require([*shared, *extra])
    exposures = Columns.of(treatments, data, "treatment", shared)
    scanned = Columns.of(outcomes, data, "outcome", [*shared, *(exposures.names if exposures.source is data else ())])
    check_roles(scanned.names, exposures.names, shared)
    if len(scanned) * len(exposures) > MOST_PAIRS:
        raise tk.OptionError(f"A scan has at most {MOST_PAIRS:,} pairs. Divide the outcomes among several scans.")
    if len(exposures) > 1 and options.reference is not None:
        raise tk.OptionError("Each of several treatments is 0 or 1, with 0 as its reference. Leave out `reference`.")
    return Question(estimator, options, data.raw([*shared, *extra]), scanned, exposures)


def _with_shared_terms(question: Question, grounds: list[Ground]) -> list[Ground]:
    """Where the default learner would have too many targets, it fits only what they share."""
    estimator, outcomes, treatments = question.estimator, question.outcomes, question.treatments
    pilots = {}
    if is_default(estimator.outcome_learner) and len(outcomes) * len(treatments) > FEW:
        pilots["outcome_terms"] = outcomes.pilot()
    if is_default(estimator.propensity_learner) and len(treatments) > FEW:
        pilots["exposure_terms"] = treatments.pilot()
    learner = tk.resolve("outcome_learner", tk.TMLE.model_fields["outcome_learner"].default)
    with tk.working(estimator.n_jobs, estimator.progress, grounds[0].features.matrix.size) as workers:
        terms: list[dict[str, Any]] = [
            {side: shared_terms(ground, pilot, learner, workers) for side, pilot in pilots.items()}
            for ground in grounds
        ]
    return [replace(ground, **own) for ground, own in zip(grounds, terms, strict=True)]


def _run_batches(question: Question, job: Job | bytes, shelf: Shelf | None) -> pd.DataFrame:
    """The row of each pair, outcome by outcome. A batch that the store has is not run."""
    outcomes, treatments = question.outcomes, question.treatments
    most_treatments = min(MOST_TREATMENTS, max(MOST_IN_BLOCK // len(outcomes), 1))
    batches = list(product(outcomes.cuts(), treatments.cuts(most_treatments)))
    numbers = np.empty((len(outcomes), len(treatments), len(NUMBERS)))
    reasons = np.empty(numbers.shape[:2], dtype=object)
    stored = {} if shelf is None else shelf.batches()

    def place(number: int, rows: Rows) -> int:
        across, down = batches[number]
        pairs = np.ix_(across, down)
        numbers[pairs] = rows.numbers.reshape(len(down), len(across), -1).swapaxes(0, 1)
        reasons[pairs] = np.array(rows.reasons, dtype=object).reshape(len(down), -1).T
        return len(rows.reasons)

    def calls() -> Iterator[Callable[[], tuple[int, Rows]]]:
        read: dict[range, Block] = {}  # the latest outcomes, which the next treatments may need too
        for number, (across, down) in enumerate(batches):
            if number not in stored:
                read = read if across in read else {across: outcomes.read(across)}
                yield partial(
                    run_batch, number, job, read[across], treatments.read(down) if len(treatments) > 1 else None
                )

    done = sum(place(number, rows) for number, rows in stored.items())
    with (
        tk.working(1, False, 0),
        tk.Progress(reasons.size, "pairs", done=done, show=question.estimator.progress) as bar,
    ):
        for number, rows in tk.as_finished(calls()):
            if shelf is not None:
                shelf.add(number, rows)
            bar.advance(place(number, rows))
    frame = pd.DataFrame(product(outcomes.names, treatments.names), columns=["outcome", "treatment"])
    frame[list(NUMBERS)] = numbers.reshape(len(frame), -1)
    return frame.assign(refitted=False, reason=reasons.ravel())
