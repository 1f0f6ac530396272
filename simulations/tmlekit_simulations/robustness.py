"""Is an estimator doubly robust? The 2 x 2 grid of right and wrong models, judged by an equivalence test."""

from __future__ import annotations

import textwrap
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd
from scipy.special import stdtrit

import tmlekit as tk
from tmlekit_simulations.baselines import OnSameFits, Unadjusted
from tmlekit_simulations.estimators import CELLS, cell_suffix, checked, model_grid, unwrapped
from tmlekit_simulations.runs import Runs
from tmlekit_simulations.scenario import get_scenario
from tmlekit_simulations.study import Study
from tmlekit_simulations.tables import with_error

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Verdict = Literal["pass", "fail", "inconclusive"]

SIZES = (250, 1000, 4000)
REPLICATES = 150
MARGIN_IN_STANDARD_ERRORS = 0.5  # a bias this large takes a 95% interval's coverage to 92%
LEVEL = 0.99
FEWEST_REPLICATES = 20
MOST_FAILURES = 0.01
MOST_BOUNDED = 0.001


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """The outcome of a double-robustness check. Printing it shows the grid and the reason."""

    runs: Runs
    """The study of the four pairs of right and wrong models."""
    label: str
    """The estimator's label in that study."""
    margin: float | None
    """The largest tolerable bias, if one was given."""
    models: str
    """What was fitted, in words."""

    @property
    def verdict(self) -> Verdict:
        """One of "pass", "fail" and "inconclusive"."""
        return self._judgement[0]

    @property
    def reason(self) -> str:
        """Why, in a sentence."""
        return self._judgement[1]

    @cached_property
    def grid(self) -> pd.DataFrame:
        """A row per size and cell: the bias, its interval, the margin, and whether it is inside, outside or unclear."""
        table = self.runs.performance()
        table = table[table["estimator"].isin([self.label + cell_suffix(*cell) for cell in CELLS])].copy()
        reach = stdtrit(table["replicates"] - table["failures"] - 1, (1 + LEVEL) / 2) * table["bias_mcse"]
        table["bias_lower"], table["bias_upper"] = table["bias"] - reach, table["bias"] + reach
        table["margin"] = self.margin or MARGIN_IN_STANDARD_ERRORS * table["empirical_se"]
        table["status"] = "unclear"
        table.loc[table["bias"].abs() + reach < table["margin"], "status"] = "inside"
        table.loc[table["bias"].abs() - reach > table["margin"], "status"] = "outside"
        shown = ["bias", "bias_mcse", "bias_lower", "bias_upper", "margin", "status", "coverage", "failure_rate"]
        return table.set_index(["size", "outcome_model", "propensity_model"])[shown].sort_index()

    @property
    def failing_cells(self) -> list[tuple[str, str]]:
        """The protected cells, as (outcome, propensity), whose bias is outside the margin at the largest size."""
        return self._protected("outside")

    def plot(self) -> Figure:
        """Draw bias against size, under each pair of right and wrong models.

        Returns
        -------
        matplotlib.figure.Figure
            A panel for each pair.
        """
        return self.runs.plot.double_robustness()

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __repr__(self) -> str:
        return f"<Check: {self.verdict}. {self.reason}>"

    def __str__(self) -> str:
        grid, first = self.grid, self.runs.replicates.iloc[0]
        table = with_error(grid, "bias").unstack("size").rename(columns=lambda size: f"n = {size}")
        table["margin"], table["status"] = self._largest["margin"].map("{:.2g}".format), self._largest["status"]
        table = table.rename_axis(index=["outcome", "propensity"], columns=None).reset_index()
        rule = "as given" if self.margin else f"{MARGIN_IN_STANDARD_ERRORS:g} empirical standard errors"
        scale = "log " if first["log_scale"] else ""
        heading = (
            f"Double robustness in {first['scenario']!r}: bias of {scale}{first['estimand']} (Monte Carlo error) over "
            f"{self.runs.study.replicates} replicates, with {self.models}. The status sets the {LEVEL:.0%} interval at "
            f"the largest size against the margin, {rule}."
        )
        verdict = f"{self.verdict.upper()}: {self.reason}"
        return "\n".join([textwrap.fill(heading, 100), table.to_string(index=False), textwrap.fill(verdict, 100)])

    @property
    def _size(self) -> int:
        return int(self.runs.replicates["size"].max())

    @cached_property
    def _largest(self) -> pd.DataFrame:
        return pd.DataFrame(self.grid.xs(self._size))

    def _protected(self, status: str) -> list[tuple[str, str]]:
        return [cell for cell in CELLS[:3] if self._largest["status"][cell] == status]

    @cached_property
    def _judgement(self) -> tuple[Verdict, str]:
        if obstacle := self._obstacle():
            return "inconclusive", obstacle
        if self.failing_cells:
            return "fail", f"The bias lies outside the margin with {_named(self.failing_cells)}."
        if unclear := self._protected("unclear"):
            return (
                "inconclusive",
                f"The bias may lie on either side of the margin with {_named(unclear)}. Add replicates.",
            )
        # Against the widest margin, so that a cell cannot pass by being too noisy to show such a bias.
        nearest = max(self._largest["bias_lower"][CELLS[3]], -self._largest["bias_upper"][CELLS[3]])
        if not nearest > self._largest["margin"].max():
            return "inconclusive", (
                "With both models wrong the bias is not clearly beyond every margin, so a fault could go unseen. "
                "Use larger sizes, or wrong models that leave more confounding."
            )
        return "pass", "The bias is inside the margin when either model is right, and outside when both are wrong."

    def _obstacle(self) -> str | None:
        """Why the biases cannot be judged at all."""
        rows = self.runs.replicates
        rows = rows[rows["size"] == self._size]
        by_cell = {cell: rows[rows["estimator"] == self.label + cell_suffix(*cell)] for cell in CELLS}
        for cell, own in by_cell.items():
            if len(errors := own["error"].dropna()) > MOST_FAILURES * len(own):
                return f"{len(errors)} of {len(own)} replicates failed with {_named([cell])}. {errors.iloc[0]}"
        if self.runs.study.replicates < FEWEST_REPLICATES:
            return f"Fewer than {FEWEST_REPLICATES} replicates cannot show where the bias lies."
        if (share := by_cell["wrong", "right"]["bounded_share"].mean()) > MOST_BOUNDED:
            return (
                f"The propensity bound is active for {share:.1%} of rows, so even the right propensity model is not "
                "used as it is. Lower the bound, or choose a scenario with more overlap."
            )
        return None


def check_double_robustness(estimator: Any, scenario: Any = "binary", **options: Any) -> Check:
    """Check that an estimator's bias vanishes when either of its models is right.

    Parameters
    ----------
    estimator
        Anything that a study takes.
    scenario
        A scenario that names its right and wrong models, or the name of one.
    **options
        As in ``check_estimators``.

    Returns
    -------
    Check
        The verdict, with its reason.
    """
    return check_estimators({"estimator": estimator}, scenario, **options)["estimator"]


def check_estimators(
    estimators: Mapping[str, Any],
    scenario: Any = "binary",
    *,
    estimand: str | None = None,
    sizes: Sequence[int] | None = None,
    replicates: int = REPLICATES,
    margin: float | None = None,
    keep_learners: bool = False,
    seed: int = 0,
    **run: Any,
) -> dict[str, Check]:
    """Check several estimators for double robustness, on the same tables and fits.

    Parameters
    ----------
    estimators
        By label. Each keeps its method, link, form, bounds and variance.
    scenario
        A scenario that names its right and wrong models, or the name of one.
    estimand
        Its label; by default the scenario's first.
    sizes
        Sample sizes, of which the largest is judged. By default the scenario's own, or 250, 1,000 and 4,000.
    replicates
        Tables at each size.
    margin
        The largest tolerable bias, in the estimand's units (the log of a ratio). By default it is half of each
        cell's empirical standard error.
    keep_learners
        Use each estimator's own learners, in place of GLMs.
    seed
        Another seed draws other tables.
    **run
        Options of ``Study.run``.

    Returns
    -------
    dict
        A ``Check`` under each label.
    """
    if margin is not None and not 0 < margin < inf:
        raise tk.OptionError(f"margin={margin!r} must be a positive number.")
    scenario = get_scenario(scenario)
    scenario = scenario.only([estimand or scenario.labels[0]])
    if len(scenario.labels) > 1:
        raise tk.OptionError(f"The check judges one estimand at a time. Choose among {list(scenario.labels)}.")
    given = {label: checked(label, estimator) for label, estimator in estimators.items()}
    tested = given if keep_learners else {label: _with_glms(estimator) for label, estimator in given.items()}
    scenario = scenario.replace(sizes=(scenario.sizes or SIZES) if sizes is None else sizes)
    study = Study(scenarios=[scenario], estimators=model_grid(tested), replicates=replicates, seed=seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* failed in every replicate", tk.TmlekitWarning)  # the reason says so
        runs = study.run(**run)
    return {label: Check(runs, label, margin, _models(estimator)) for label, estimator in tested.items()}


def _with_glms(estimator: Any) -> Any:
    if isinstance(estimator, OnSameFits) and not isinstance(estimator, Unadjusted):
        return replace(estimator, estimator=_with_glms(estimator.estimator))
    if not isinstance(estimator, tk.TMLE):
        return estimator
    # A GLM needs no cross-fitting, so only folds that were asked for are kept.
    folds = {"folds": 1, "repeats": 1} if estimator.folds == "auto" else {}
    return estimator.replace(outcome_learner="glm", propensity_learner="glm", observation_learner=None, **folds)


def _models(estimator: Any) -> str:
    inner = unwrapped(estimator)
    if not isinstance(inner, tk.TMLE):
        return "the estimator's own models"
    outcome = tk.name_of(tk.resolve("outcome_learner", inner.outcome_learner))
    propensity = tk.name_of(tk.resolve("propensity_learner", inner.propensity_learner))
    return f"{outcome} for the outcome and {propensity} for the propensity"


def _named(cells: Sequence[tuple[str, str]]) -> str:
    return ", and with ".join(f"the outcome model {outcome} and the propensity {other}" for outcome, other in cells)
