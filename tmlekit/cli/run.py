"""From a file and a request to a result."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

import pandas as pd

from tmlekit._base.errors import OptionError
from tmlekit._base.findings import Finding
from tmlekit.cli.columns import SINGLE_ROLES, STEP_ROLES, Columns, covariates_in, names_in
from tmlekit.cli.events import with_time_to_event
from tmlekit.cli.messages import errors_in_file_rows
from tmlekit.cli.questions import QUESTION_KEYS, Questions, level_in
from tmlekit.cli.request import Request
from tmlekit.cli.visits import errors_in_visits, numbers_in, visit_arguments, widened
from tmlekit.data.roles import as_list
from tmlekit.estimator import TMLE
from tmlekit.files.columns import Kind
from tmlekit.files.contract import FileOptions
from tmlekit.files.reading import read_raw, typed_frame
from tmlekit.files.serials import NAMED_SERIALS
from tmlekit.result import Result

COLUMN_KEYS = (*STEP_ROLES, *SINGLE_ROLES, "covariates", "mediators", "time_varying", "exclude")
EFFECT_KEYS = ("conditional_effects", "effect_learner", "effect_level")


@dataclass(frozen=True)
class PreparedAnalysis:
    """A file's table, and what to do with it: ``estimator.fit(data, **arguments)``."""

    estimator: TMLE
    """The estimator that the flags describe."""
    data: pd.DataFrame
    """The columns that the analysis uses, with a row for each person."""
    arguments: dict[str, Any]
    """The other arguments of ``fit``."""
    spelt_out: dict[str, Any]
    """The analysis as it was asked for, with columns in place of patterns."""
    file_rows: Sequence[int] | None
    """Each row's number in the file; None if visits were joined, so that a person has several."""
    effect_arguments: dict[str, Any] | None = None
    """If conditional effects are asked for, what ``fit_effects`` takes beside ``arguments``."""
    named_policies: Mapping[str, Any] | None = None
    """The policies that an analysis file names, by the user's names."""
    in_file_terms: Callable[[], AbstractContextManager[None]] = nullcontext
    """Opens a context in which errors name the file's own columns and rows."""

    def fit(self) -> Result:
        """Fit the estimator. An error gives rows by their numbers in the file."""
        with self.in_file_terms():
            return self.estimator.fit(self.data, **self.arguments)

    def fit_effects(self) -> Any:
        """The same, with conditional effects."""
        with self.in_file_terms():
            return self.estimator.fit_effects(self.data, **self.arguments, **self.effect_arguments or {})


@dataclass(frozen=True)
class Finished:
    result: Result
    file: Path
    analysis: dict[str, Any]  # as asked, with patterns spelt out
    effects: Any = None
    file_rows: Sequence[int] | None = None
    named_policies: Mapping[str, Any] | None = None

    @property
    def policy_names(self) -> dict[str, str]:
        """The user's name for each policy that they named, by the result's own."""
        plan, named = self.result.inference.plan, self.named_policies or {}
        own = dict(zip(plan.policies, plan.sources, strict=True))
        return {name: given for name, policy in own.items() for given, written in named.items() if written == policy}


def run(request: Request, warnings: list[Finding]) -> Finished:
    """``warnings`` fills up on the way; the result keeps them all, so that they reach its report."""
    prepared = prepare_analysis(request)
    effects = None if prepared.effect_arguments is None else prepared.fit_effects()
    result = prepared.fit() if effects is None else effects.result
    result = replace(result, findings=tuple(dict.fromkeys([*result.findings, *warnings])))
    effects = effects and replace(effects, result=result)
    return Finished(result, request.path, prepared.spelt_out, effects, prepared.file_rows, prepared.named_policies)


def prepare_analysis(request: Request) -> PreparedAnalysis:
    """Read a request's file as ``tmlekit estimate`` does, and fit nothing.

    Parameters
    ----------
    request
        What an ``AnalysisCommand`` hands to its function.

    Returns
    -------
    PreparedAnalysis
        The table, the estimator and the arguments of its ``fit``.
    """
    estimator, analysis = TMLE(**request.estimator), request.analysis
    visits = visit_arguments(analysis)
    data, roles = _read(request, estimator)
    spelt_out = {key: value for key, value in analysis.items() if key != "exclude"} | roles
    file_rows: list[int] | None = data.index.tolist()
    errors = partial(errors_in_file_rows, file_rows)
    if visits:
        wide = widened(data, visits | roles)
        errors = partial(errors_in_visits, wide, data.index.tolist())
        data, roles, file_rows = wide.data, wide.roles, None
    options = {
        key: value
        for key, value in analysis.items()
        if key not in (*COLUMN_KEYS, *visits, *QUESTION_KEYS, *EFFECT_KEYS)
    }
    questions = Questions(data, [name for name in as_list(roles["treatment"]) if name], roles["covariates"])
    if "sites" in options:
        options["sites"] = covariates_in(options["sites"], roles["covariates"])
    options |= {key: numbers_in(options[key], key) for key in ("horizons", "grid") if isinstance(options.get(key), str)}
    if "reference" in options:
        options["reference"] = questions.treatment_level(options["reference"])
    if "event" in options and "status" not in roles:
        options["event"] = level_in([data[str(name)] for name in as_list(roles["outcome"]) if name], options["event"])
    arguments = with_time_to_event({**roles, **options, "estimands": questions.estimands(analysis)}, data)
    return PreparedAnalysis(
        estimator,
        data,
        arguments,
        spelt_out,
        file_rows,
        _effect_arguments(analysis, questions),
        questions.policies,
        errors,
    )


def _effect_arguments(analysis: dict[str, Any], questions: Questions) -> dict[str, Any] | None:
    given = {key.removeprefix("effect_"): analysis[key] for key in EFFECT_KEYS[1:] if key in analysis}
    if not isinstance(is_wanted := analysis.get("conditional_effects", bool(given)), bool):
        raise OptionError("In an analysis file, conditional_effects is true or false, without quotes.")
    if "level" in given:
        given["level"] = questions.treatment_level(given["level"])
    return given if is_wanted else None


def _read(request: Request, estimator: TMLE) -> tuple[pd.DataFrame, dict[str, Any]]:
    options = FileOptions(**request.file)
    columns_of = partial(Columns, request.analysis, [str(name) for name in estimator.supports.extra_columns])
    raw = read_raw(request.path, lambda header: columns_of(header).positions, options)
    columns = columns_of(raw.header)
    kinds = {kind: [*filter(None, names_in(getattr(options, kind), raw.header))] for kind in get_args(Kind)}
    kinds["categorical"] += columns.group_labels
    if options.date_format in NAMED_SERIALS and not kinds["dates"]:
        kinds["dates"] = columns.times
    return typed_frame(raw, columns.positions, options.replace(**kinds)), columns.roles
