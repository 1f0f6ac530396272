"""From a file and a request to a result."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

import pandas as pd

from tmlekit._base.errors import OptionError, did_you_mean
from tmlekit._base.findings import Finding
from tmlekit.cli.building import Builder, level_in, numbers_in
from tmlekit.cli.columns import Columns, names_in
from tmlekit.cli.components import ROLES, layouts_in, option_behind, with_flags_gathered
from tmlekit.cli.estimands import ESTIMAND_KEYS, Estimands
from tmlekit.cli.flags import plugin_flags
from tmlekit.cli.messages import errors_in_file_rows
from tmlekit.cli.request import Request
from tmlekit.cli.visits import errors_in_visits, visit_arguments, widened
from tmlekit.data.layout import TableLayout
from tmlekit.data.roles import as_list
from tmlekit.estimator import TMLE
from tmlekit.files.columns import Kind
from tmlekit.files.contract import FileOptions
from tmlekit.files.names import Header
from tmlekit.files.reading import read_raw, typed_frame
from tmlekit.files.serials import NAMED_SERIALS
from tmlekit.plugin.registry import get_registry
from tmlekit.result import Result

FOLLOW_UP_KEYS = ("unit", "origin", "censored")  # `fit` takes none of them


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
    own: Mapping[str, Any] = field(default_factory=dict)
    """The values of the flags that are a plugin's own, and the files that it is to write, by key."""
    named_policies: Mapping[str, Any] | None = None
    """The policies that an analysis file names, by the user's names."""
    in_file_terms: Callable[[], AbstractContextManager[None]] = nullcontext
    """Opens a context in which errors name the file's own columns and rows."""

    def fit(self) -> Result:
        """Fit the estimator. An error gives rows by their numbers in the file."""
        with self.in_file_terms():
            result: Result = self.estimator.fit(self.data, **self.arguments)
            return result


@dataclass(frozen=True)
class Answer:
    """What a plugin's ``tmlekit_answer`` found: a result, and whatever else its flags asked for."""

    result: Result
    """The estimates."""
    text: str = ""
    """Printed after their summary."""
    json: Mapping[str, Any] = field(default_factory=dict)
    """Further keys for ``--format json``."""
    files: Mapping[str, Callable[[Path], object]] = field(default_factory=dict)
    """By the key of each "output" flag, what writes its file."""
    report: Callable[..., object] = field(default_factory=lambda: Result.report)
    """Writes the report. It takes the arguments of ``Result.report``, the result first."""


@dataclass(frozen=True)
class Finished:
    """An analysis that the command line has run, as ``tmlekit_json`` gets it."""

    answer: Answer
    """All that was found."""
    file: Path
    """The file that holds the table."""
    analysis: dict[str, Any]
    """The analysis as it was asked for, with columns in place of patterns."""
    named_policies: Mapping[str, Any] | None
    """The policies that the user named, by those names."""
    include_rows: bool
    """Whether the output may show cells, rows and small counts."""

    @property
    def result(self) -> Result:
        """The estimates."""
        return self.answer.result

    @property
    def policy_names(self) -> dict[str, str]:
        """The user's name for each policy that they named, by the result's own."""
        plan, named = self.result.inference.plan, self.named_policies or {}
        own = dict(zip(plan.policies, plan.sources, strict=True))
        return {name: given for name, policy in own.items() for given, written in named.items() if written == policy}


def run(request: Request, warnings: list[Finding], include_rows: bool) -> Finished:
    """``warnings`` fills up on the way; the result keeps them all, so that they reach its report."""
    prepared = prepare_analysis(request)
    answer, *others = get_registry().gather("tmlekit_answer", prepared) or [Answer(prepared.fit())]
    if others:
        raise OptionError(
            f"{', '.join(f'`{key}`' for key in prepared.own)} ask for different analyses. Run each alone."
        )
    result = replace(answer.result, findings=tuple(dict.fromkeys([*answer.result.findings, *warnings])))
    answer = replace(answer, result=result)
    return Finished(answer, request.path, prepared.spelt_out, prepared.named_policies, include_rows)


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
    estimator = TMLE(**request.estimator)
    analysis, added = with_flags_gathered(request.analysis)
    _require_roles(analysis)
    visits = visit_arguments(analysis)
    _refuse_unused(analysis, visits)
    data, columns, file = _read(request, partial(Columns, analysis, added, _for_learners(estimator)))
    roles = columns.roles
    file_rows: list[int] | None = data.index.tolist()
    errors = partial(errors_in_file_rows, file_rows)
    if visits:
        wide = widened(data, visits | roles)
        errors = partial(errors_in_visits, wide, data.index.tolist())
        data, roles, file_rows = wide.data, wide.roles, None
    used = {*columns.roles, *visits, *ESTIMAND_KEYS, "exclude"}
    builder = Builder(data, columns, roles["covariates"], file)
    arguments = _built({key: value for key, value in analysis.items() if key not in used} | roles, builder)
    estimands = Estimands(builder)

    def read_estimands(asked: Mapping[str, Any], outcome: Any) -> dict[str, Any] | None:
        layouts = [outcome, arguments.get("treatment"), *arguments.get("design", ())]
        return estimands.read(asked, added, [own for own in layouts if isinstance(own, TableLayout)])

    if "outcomes" in arguments and (by_outcome := _asked_by_outcome(analysis, arguments)):
        arguments["estimands"] = {label: read_estimands(*own) for label, own in by_outcome.items()}
    else:
        arguments["estimands"] = read_estimands(analysis, arguments.get("outcome"))
    own = {flag.key: arguments.pop(flag.key) for flag in plugin_flags() if flag.role == "own" and flag.key in arguments}
    spelt_out = _spelt_out(request.analysis, columns, arguments)
    return PreparedAnalysis(
        estimator, data, arguments, spelt_out, file_rows, own | request.outputs, estimands.policies, errors
    )


def _labelled_outcomes(arguments: Mapping[str, Any]) -> dict[str, Any]:
    given = arguments["outcomes"]
    controls = {name: name for name in arguments.get("negative_controls", ())}
    return controls | (given if isinstance(given, dict) else {name: name for name in given})


def _asked_by_outcome(analysis: Mapping[str, Any], arguments: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """For each label, the analysis with its own estimands, and the outcome. None if all would get the same."""
    outcomes, given = _labelled_outcomes(arguments), analysis.get("estimands")
    if isinstance(given, dict) and given.keys() & outcomes.keys():
        for label in given.keys() - outcomes.keys():
            raise OptionError(
                f"`estimands` is given by outcome, but none is {label!r}. {did_you_mean(label, outcomes)}"
            )
        shared = {key: value for key, value in analysis.items() if key != "estimands"}
        return {
            label: (shared | {"estimands": given[label]} if label in given else shared, outcome)
            for label, outcome in outcomes.items()
        }
    if any(isinstance(outcome, TableLayout) for outcome in outcomes.values()):
        return {label: (analysis, outcome) for label, outcome in outcomes.items()}
    return {}


def _require_roles(analysis: Mapping[str, Any]) -> None:
    for role, several in ROLES.items():
        if role in analysis and several in analysis:
            raise OptionError(f"Give either `{role}` or `{several}`, not both.")
        if role not in analysis and several not in analysis:
            raise OptionError(f"Name the {role} with `{role}`, or in an analysis file.")
    if "covariates" not in analysis:
        raise OptionError(
            "Name the covariates with `covariates`, or in an analysis file. "
            "Give '' to adjust for nothing, or '*' for every other column."
        )


def _refuse_unused(analysis: Mapping[str, Any], visits: Mapping[str, Any]) -> None:
    for key in FOLLOW_UP_KEYS:
        if key in analysis and not visits:
            ways = [f"`{flag.key}`" for flag in plugin_flags() if key in flag.takes]
            raise OptionError(f"`{key}` needs {' or '.join([*ways, 'a file with a row per visit'])}.")


def _for_learners(estimator: TMLE) -> list[str]:
    return [str(name) for name in estimator.supports.extra_columns]


def _read(request: Request, columns_of: Callable[[Header], Columns]) -> tuple[pd.DataFrame, Columns, FileOptions]:
    options = FileOptions(**request.file)
    raw = read_raw(request.path, lambda header: columns_of(header).positions, options)
    columns = columns_of(raw.header)
    kinds = {kind: [*filter(None, names_in(getattr(options, kind), raw.header))] for kind in get_args(Kind)}
    kinds["categorical"] += columns.group_labels
    if options.date_format in NAMED_SERIALS and not kinds["dates"]:
        kinds["dates"] = columns.times
    options = options.replace(**kinds)
    return typed_frame(raw, columns.positions, options), columns, options


def _built(written: Mapping[str, Any], builder: Builder) -> dict[str, Any]:
    """The arguments as Python takes them. The treatment comes first, since other options name its levels."""
    arguments = dict(written)

    def layout_if_meant(given: Any) -> Any:
        return builder.build("layout", given) if isinstance(given, dict) else given

    def columns_of(role: str) -> list[str]:
        given = arguments.get(role)
        names = [given.column] if isinstance(given, TableLayout) else as_list(given)
        return [name for name in names if name in builder.data]

    for role, several in reversed(ROLES.items()):
        if role in written:
            arguments[role] = layout_if_meant(written[role])
        elif isinstance(written[several], dict):
            arguments[several] = {label: layout_if_meant(given) for label, given in written[several].items()}
        builder.treatments = columns_of("treatment")
    if "design" in written:
        arguments["design"] = [builder.build("layout", given) for given in layouts_in(written["design"])]
    for flag in plugin_flags():
        if flag.key in written:
            arguments[flag.key] = builder.value(flag.key, option_behind(flag), written)
    for key in ("horizons", "grid"):
        if isinstance(written.get(key), str):
            arguments[key] = numbers_in(written[key], key)
    if "reference" in written:
        arguments["reference"] = builder.treatment_level(written["reference"])
    if "event" in written and "outcomes" in written:
        arguments["event"] = _events(written["event"], _labelled_outcomes(arguments), builder.data)
    elif "event" in written:
        arguments["event"] = level_in([builder.data[name] for name in columns_of("outcome")], written["event"])
    return arguments


def _events(given: Any, outcomes: Mapping[str, Any], data: pd.DataFrame) -> dict[str, Any]:
    """By outcome, the event in its own column's spelling. One level stands for all of them."""
    events = given if isinstance(given, dict) else dict.fromkeys(outcomes, given)
    columns = {label: [data[outcome]] for label, outcome in outcomes.items() if isinstance(outcome, str)}
    return {label: level_in(columns.get(label, []), level) for label, level in events.items()}


def _spelt_out(asked: Mapping[str, Any], columns: Columns, arguments: Mapping[str, Any]) -> dict[str, Any]:
    spelt = {key: value for key, value in asked.items() if key != "exclude"} | columns.roles
    for role in ROLES:
        if isinstance(spelt.get(role), dict) and not isinstance(asked.get(role), dict):  # flags made it a layout
            spelt[role] = arguments[role].column
    for flag in plugin_flags():
        if flag.key in asked and (option := option_behind(flag)).names_columns:
            spelt[flag.key] = columns.read(flag.key, asked[flag.key], option)
    return spelt
