"""The flags of ``tmlekit estimate``. Each stands for the key of the same name in a section of the analysis file."""

import tomllib
from functools import cache
from typing import Any

import click

from tmlekit._base.docstrings import meanings_by_class

OPTION_CLASSES = {
    "BaseAnalysis": "data.analysis",
    "Analysis": "analysis",
    "TargetingOptions": "inference.options",
    "TMLE": "estimator",
    "FileOptions": "files.contract",
}


class NameOrTable(click.ParamType):  # type: ignore[type-arg]  # not generic in the older releases of click
    name = "name|{table}"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not value.lstrip().startswith("{"):
            return value
        try:
            return tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            example = '{name = "lasso"}'
            self.fail(f"{value} is not a TOML table. Text needs quotes, and = follows a key: {example}", param, ctx)


class Flag(click.Option):
    """A flag whose meaning is that of the option of the same name in Python. Its own help says only how to type it."""

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        record = super().get_help_record(ctx)
        meaning = _meanings().get(str(self.name), "")
        return record and (record[0], f"{meaning} {record[1]}".strip())


@cache
def _meanings() -> dict[str, str]:
    # The classes are not imported, so that --help answers at once.
    meanings = (meanings_by_class(f"tmlekit.{module}")[name] for name, module in OPTION_CLASSES.items())
    return {key: text.replace("``", "") for own in meanings for key, text in own.items()}


def flag(key: str, metavar: str | None, help: str = "", **settings: Any) -> click.Option:
    return Flag([flag_for(key)], metavar=metavar, help=help, **settings)


def flag_for(key: str) -> str:
    return "--" + key.replace("_", "-")


def switch(key: str, help: str = "") -> click.Option:
    return Flag([f"{flag_for(key)}/{flag_for('no_' + key)}"], default=None, help=help)


def choice(key: str, choices: str, help: str = "") -> click.Option:
    return flag(key, None, help, type=click.Choice(choices.split()))


def component(key: str, help: str = "") -> click.Option:
    return flag(key, "NAME", help, type=NameOrTable())


SECTIONS = {
    "analysis": [
        flag("outcome", "COLUMNS", "With --status, it is the time."),
        flag("treatment", "COLUMNS"),
        flag("covariates", "COLUMNS", "Patterns work too: 'age,lab_*'.", multiple=True),
        flag("exclude", "COLUMNS", "Columns or patterns to leave out of the covariates.", multiple=True),
        flag("mediators", "COLUMNS", multiple=True),
        flag("reference", "LEVEL"),
        flag("event", "LEVEL", "With --status, the statuses that are the event."),
        component(
            "estimands",
            "A TOML table gives labels, and may name --policies.",
        ),
        flag("subgroups", "COLUMNS", "Also estimate within each level of these covariates.", multiple=True),
        switch("conditional_effects", "Also estimate an effect for each row, and test whether they differ."),
        component("effect_learner", "The last stage of conditional effects; effect_stack by default."),
        flag("effect_level", "LEVEL", "With over two arms: the one whose conditional effects are wanted."),
        flag("shift", "AMOUNT", "The effect of adding this much to everybody's dose.", type=float),
        flag("policies", "TABLE", "Named policies, for --estimands to refer to.", type=NameOrTable()),
        flag("weights", "COLUMN"),
        flag("cluster", "COLUMN"),
        flag("strata", "COLUMN"),
        flag("sites", "COLUMNS"),
        flag("fold_column", "COLUMN"),
        choice("outcome_kind", "binary fractional continuous"),
        flag("outcome_bounds", "LOW HIGH", type=float, nargs=2),
        choice("treatment_kind", "discrete continuous"),
        flag("time_varying", "COLUMNS", "Repeat it for each step; '' for none.", multiple=True),
        flag("observed", "COLUMNS"),
        flag("attended", "COLUMNS"),
        flag("competing", "COLUMNS", "With --status, or visits on a grid: the statuses that compete."),
        flag("history", "STEPS", type=int),
        flag("status", "COLUMN", "With a time as the outcome: why follow-up ended."),
        flag("or_else", "COLUMNS", "With a status: gives the time where the outcome is blank."),
        flag("horizons", "NUMBERS", "Write 1,2,5 or 1:5:0.5. With --status they are times."),
        flag("entry", "COLUMN", "With a status: when each row came under observation."),
        flag("unit", "NAME", "With a status or visits: what times count. Dates give days, weeks, months or years."),
        switch("pooled"),
        switch("checks"),
        flag("id", "COLUMN", "With a row per visit: names the person."),
        flag("time", "COLUMN", "With a row per visit: orders the visits."),
        switch("survival", "With a row per visit: read the outcome at every visit, or only at the last."),
        choice("skipped", "error censor", "With a row per visit: what a skipped visit means."),
        flag("grid", "TIMES", "Write 0,90,180 or FROM:TO:BY. With --id it sorts irregular visits into steps."),
        flag("carry", "TIME", "With a grid: how long a value holds; or a table by column.", type=NameOrTable()),
        flag("end", "COLUMN", "With a grid: when each person's follow-up ended. Without: when the last step ends."),
        flag("stop", "COLUMN", "With a grid, in place of --end: until when each row holds."),
        flag("origin", "COLUMN", "Each person's time zero; with a status, it may be one date for all."),
        flag("censored", "LEVEL", "The status of those whose follow-up ended without any event; 0 by default."),
    ],
    "estimator": [
        component("outcome_learner", "A table gives options: '{name = \"glm\", ...}'."),
        component("propensity_learner", "`tmlekit plugins` lists the names."),
        component("observation_learner"),
        component("method"),
        component("imputer", 'For single columns: \'{name = "chained", indicator = ["bmi"]}\'.'),
        flag("imputations", "COUNT"),
        switch("impute_treatment"),
        switch("compare_assumptions"),
        component("link"),
        choice("fluctuation", "weighted covariate single"),
        component("variance"),
        flag("folds", "COUNT"),
        flag("repeats", "COUNT", type=int),
        flag("propensity_bound", "BOUND"),
        flag("prediction_clip", "SHARE"),
        flag("confidence_level", "LEVEL", type=float),
        flag("seed", "NUMBER", type=int),
        flag("n_jobs", "COUNT", type=int),
        switch("progress"),
    ],
    "file": [
        flag("sheet", "NAME"),
        flag("header_row", "ROW", type=int),
        flag("skip_rows", "ROWS", "Write 2,3."),
        flag("delimiter", "CHARACTER"),
        choice("decimal", ". ,"),
        flag("encoding", "NAME"),
        flag("date_format", "FORMAT"),
        flag("dates", "COLUMNS", multiple=True),
        flag("missing", "[COLUMN=]CODE", "Repeat it for more.", multiple=True),
        flag("categorical", "COLUMNS", multiple=True),
        flag("numeric", "COLUMNS", multiple=True),
        flag("verbatim", "COLUMNS", multiple=True),
        flag("catalog", "PATH"),
    ],
}
KEYS = {section: [str(option.name) for option in options] for section, options in SECTIONS.items()}
