"""The flags of ``tmlekit estimate``. Each stands for the key of the same name in a section of the analysis file."""

import tomllib
from typing import Any

import click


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


def flag(key: str, metavar: str | None, help: str, **settings: Any) -> click.Option:
    return click.Option([flag_for(key)], metavar=metavar, help=help, **settings)


def flag_for(key: str) -> str:
    return "--" + key.replace("_", "-")


def switch(key: str, help: str) -> click.Option:
    return click.Option([f"{flag_for(key)}/{flag_for('no_' + key)}"], default=None, help=help)


def choice(key: str, choices: str, help: str) -> click.Option:
    return flag(key, None, help, type=click.Choice(choices.split()))


def component(key: str, help: str) -> click.Option:
    return flag(key, "NAME", help, type=NameOrTable())


SECTIONS = {
    "analysis": [
        flag("outcome", "COLUMNS", "The outcome; for survival, the time, or a 0/1 column for each step."),
        flag("treatment", "COLUMNS", "The treatment; over time, a column for each step."),
        flag("covariates", "COLUMNS", "Baseline columns to adjust for, or patterns: 'age,lab_*'.", multiple=True),
        flag("exclude", "COLUMNS", "Columns or patterns to leave out of the covariates.", multiple=True),
        flag("mediators", "COLUMNS", "Columns through which the treatment acts; gives nde and nie.", multiple=True),
        flag("reference", "LEVEL", "The treatment that the others are compared with."),
        flag("event", "LEVEL", "Which of the outcome's two values, or which statuses, are the event."),
        component(
            "estimands",
            "Among ate (the default), att, atc, ato, rr, or, mean, rmst, time_lost and policies; or a table.",
        ),
        flag("subgroups", "COLUMNS", "Also estimate within each level of these covariates.", multiple=True),
        switch("conditional_effects", "Also estimate an effect for each row, and test whether they differ."),
        component("effect_learner", "The last stage of conditional effects; effect_stack by default."),
        flag("effect_level", "LEVEL", "With over two arms: the one whose conditional effects are wanted."),
        flag("shift", "AMOUNT", "The effect of adding this much to everybody's dose.", type=float),
        flag("policies", "TABLE", "Named policies, for --estimands to refer to.", type=NameOrTable()),
        flag("weights", "COLUMN", "Sampling weights."),
        flag("cluster", "COLUMN", "Names independent groups of rows."),
        flag("strata", "COLUMN", "Names the strata of a survey. Clusters are nested in them."),
        flag("sites", "COLUMNS", "Covariates to adjust for as sites; by default, those that need it."),
        flag("fold_column", "COLUMN", "Gives each row's fold."),
        choice("outcome_kind", "binary fractional continuous", "By default, two values are binary."),
        flag("outcome_bounds", "LOW HIGH", "The outcome's known limits.", type=float, nargs=2),
        choice("treatment_kind", "discrete continuous", "By default, over 10 numbers are a dose."),
        flag("time_varying", "COLUMNS", "Covariates of one step. Repeat it for each; '' for none.", multiple=True),
        flag("observed", "COLUMNS", "For each step, 1 while the row is still followed."),
        flag("attended", "COLUMNS", "For each step, 0 if the row was lost since the last outcome."),
        flag("competing", "COLUMNS", "For each step, 1 if another event ruled the outcome out."),
        flag("history", "STEPS", "How many earlier steps the models see; all by default.", type=int),
        flag("status", "COLUMN", "With a time as the outcome: why follow-up ended."),
        flag("horizons", "NUMBERS", "The times, or steps, by which risks are wanted, as 1,2,5 or 1:5:0.5."),
        flag("entry", "COLUMN", "With a status: when each row came under observation."),
        flag("unit", "NAME", "With a status: what the times count. Dates give days, weeks, months or years."),
        switch("pooled", "Model treatment, and loss, once over all steps. The default learner does where that fits."),
        switch("checks", "Look for faults in the table, such as a wild cell; on by default."),
        flag("id", "COLUMN", "With a row per visit: names the person."),
        flag("time", "COLUMN", "With a row per visit: orders the visits."),
        switch("survival", "With a row per visit: read the outcome at every visit, or only at the last."),
        choice("skipped", "error censor", "With a row per visit: what a skipped visit means."),
        flag("grid", "TIMES", "When steps start and end, as 0,90,180 or FROM:TO:BY; for visits on irregular days."),
        flag("carry", "TIME", "With a grid: how long a value holds; or a table by column.", type=NameOrTable()),
        flag("end", "COLUMN", "With a grid: when each person's follow-up ended."),
        flag("stop", "COLUMN", "With a grid, in place of --end: until when each row holds."),
        flag("origin", "COLUMN", "Each person's time zero; with a status, it may be one date for all."),
        flag("censored", "LEVEL", "The status of those whose follow-up ended without any event; 0 by default."),
    ],
    "estimator": [
        component("outcome_learner", "super_learner by default. A table gives options: '{name = \"glm\", ...}'."),
        component("propensity_learner", "super_learner by default. `tmlekit plugins` lists the names."),
        component("observation_learner", "Models staying observed; the propensity learner by default."),
        component("method", "tmle by default; or aipw, ipw, g_computation, collaborative, dr_tmle."),
        component("imputer", 'chained by default; or indicator; or \'{name = "chained", indicator = ["bmi"]}\'.'),
        flag("imputations", "COUNT", "Completed tables to pool: auto, or 2 or more."),
        switch("impute_treatment", "Impute gaps in the treatment too."),
        switch("compare_assumptions", "Where gaps are many, also estimate under the other assumption."),
        component("link", "The scale on which predictions are updated."),
        choice("fluctuation", "weighted covariate single", "The form of the targeting step."),
        component("variance", "The variance estimator."),
        flag("folds", "COUNT", "Folds for cross-fitting: auto, or 1 for none."),
        flag("repeats", "COUNT", "Splits into folds to average over.", type=int),
        flag("propensity_bound", "BOUND", "auto, or b to cap weights at 1 / b, or 0 for no cap."),
        flag("prediction_clip", "SHARE", "auto, or how far predictions stay from the outcome's bounds."),
        flag("confidence_level", "LEVEL", "0.95 by default.", type=float),
        flag("seed", "NUMBER", "0 by default.", type=int),
        flag("n_jobs", "COUNT", "Threads; by default every core, or one for a small table.", type=int),
        switch("progress", "Show progress on stderr during a long fit."),
    ],
    "file": [
        flag("sheet", "NAME", "The worksheet; by default the only one that has the columns."),
        flag("header_row", "ROW", "The row that holds the column names, from 1.", type=int),
        flag("skip_rows", "ROWS", "Rows below the column names that are not data, such as 2,3."),
        flag("delimiter", "CHARACTER", "One character, or tab."),
        choice("decimal", ". ,", "The decimal mark, where the file leaves it in doubt."),
        flag("encoding", "NAME", "Such as cp1252, if the text is not Unicode."),
        flag("date_format", "FORMAT", "Such as %d/%m/%Y, for dates that could be read in two ways."),
        flag("missing", "[COLUMN=]CODE", "One more code for a missing value. Repeat it for more.", multiple=True),
        flag("categorical", "COLUMNS", "Levels, even if they look like numbers.", multiple=True),
        flag("numeric", "COLUMNS", "Numbers, even if they are text or have value labels.", multiple=True),
        flag("verbatim", "COLUMNS", "Levels in which case matters, and NA is a level.", multiple=True),
        flag("catalog", "PATH", "The .sas7bcat file with a SAS table's value labels."),
    ],
}
KEYS = {section: [str(option.name) for option in options] for section, options in SECTIONS.items()}
