"""Every built-in keeps its contract, and every check can fail."""

import threading
from dataclasses import replace
from types import SimpleNamespace
from typing import Any
from unittest import SkipTest

import click
import numpy as np
import pytest
from scipy.special import expit, logit

import tmlekit as tk
import tmlekit_simulations as sim
from tmlekit import testing


@pytest.mark.parametrize("case", testing.cases_of("tmlekit"), ids=str)
def test_built_in(case):
    case()


GLM = tk.resolve("outcome_learner", "glm")


class Learner:
    """A GLM, with one thing done to its task or to its predictions."""

    supports = tk.Supports(kinds=tk.ALL_KINDS, weights=True)

    def __init__(self, before=lambda task: task, after=lambda predictions: predictions):
        self.before, self.after = before, after

    def fit(self, task):
        fitted = GLM.fit(self.before(task))
        return SimpleNamespace(predict=lambda features: self.after(fitted.predict(features)))


def changed(task, **changes):
    return tk.Task(**vars(task) | changes)


def centre_in_place(task):
    task.features.matrix[:, 0] -= 1
    return task


def add_to_frame(task):
    task.features.frame["mine"] = 1
    return task


def seed_globally(task):
    np.random.seed(task.seed)  # noqa: NPY002
    return task


def renumber_classes(task):
    return changed(task, target=np.unique(task.target, return_inverse=True)[1] * 1.0)


class Stateful(Learner):
    def fit(self, task):
        self.fitted = GLM.fit(task)
        return self

    def predict(self, features):
        return self.fitted.predict(features)


class Leaky(Learner):
    def fit_folds(self, folded):
        return [self.fit(folded.task)] * folded.count


class Weighing(Learner):
    """Gives the weights that a GLM implies, with one thing done to them."""

    def fit(self, task):
        fitted = GLM.fit(task)

        def weights(features):
            chances = fitted.predict(features)
            if task.is_shift:
                return chances / (1 - chances)
            if task.models == "observed":
                return 1 / chances
            return 1 / (chances if task.classes else np.column_stack([1 - chances, chances]))

        return SimpleNamespace(predict_weights=lambda features: self.after(weights(features)))


def locked(component):
    component.lock = threading.Lock()
    return component


def link(forward=logit, inverse=expit, scaled=True):
    def share(mean, bounds):
        return (mean - bounds[0]) / (bounds[1] - bounds[0])

    def unshare(share, bounds):
        return bounds[0] + (bounds[1] - bounds[0]) * share if scaled else share

    return SimpleNamespace(
        bounded=True,
        forward=lambda mean, bounds: forward(share(mean, bounds)),
        inverse=lambda linear, bounds: unshare(inverse(linear), bounds),
    )


def variance(after=lambda covariance: covariance, before=lambda task: task):
    influence = tk.resolve("variance", "influence")
    return SimpleNamespace(estimate=lambda task: tk.Uncertainty(after(influence.estimate(before(task)).covariance)))


def shift_influence(task):
    task.influence[:] += 1
    return task


def scenario(**changes):
    return sim.get_scenario("continuous").replace(**changes)


def resampled(draw):
    sample = scenario().sample
    return scenario(sample=lambda n, rng: draw(sample, n, rng))


def locked_scenario():
    lock = threading.Lock()
    return resampled(lambda sample, n, rng: lock and sample(n, rng))


def fresh_noise():
    return np.random.default_rng().normal()


def method(change=lambda mean: mean, before=lambda track: track):
    """AIPW, with one thing done to each track or to each estimate."""

    def estimate(task):
        means = tk.resolve("method", "aipw").estimate(SimpleNamespace(tracks=list(map(before, task.tracks))))
        return list(map(change, means))

    return SimpleNamespace(estimate=estimate)


def shift_predictions(track):
    track.initial[0][:] += 0.01
    return track


def forgetful_policy():
    chances = tk.OfPropensity(lambda g: g * [[1], [2]] / (g[0] + 2 * g[1]), lambda g, change: 0 * g)
    return SimpleNamespace(assign=lambda decision: decision.draw(chances))


def without_strata():
    return SimpleNamespace(honours_strata=True, estimate=variance(before=lambda t: replace(t, strata=None)).estimate)


def imputer(before=lambda task: task, after=lambda draws, task: draws):
    """The default imputer, with one thing done to its task or to its draws."""
    chained = tk.resolve("imputer", "chained")
    return SimpleNamespace(impute=lambda task: after(chained.impute(before(task)), task))


class Centred(tk.Layout):
    """An outcome less 1, with one thing done to it."""

    change: Any
    details: Any = None

    @property
    def column(self):
        return "centred"

    def prepare(self, table, roles):
        return table.with_columns({"centred": self.change(table.raw("y"), table)})

    def complete(self, reading):
        return reading.keeping("centred", {"kept": self.details})

    def example_analysis(self):
        table = testing.discrete_table(w=[0, 1], a=[0, 1], y=[0.0, 1.0, 3.0])
        return table, {"outcome": self, "treatment": "a", "covariates": ["w"], "estimands": ["mean"]}


def centred(change=lambda y, table: y - 1, **options):
    return Centred(change=change, **options)


def less_its_mean(y, table):
    return y - np.average(y, weights=table.raw("tilt") if "tilt" in table.names else None)


def by_methods(methods):
    return SimpleNamespace(methods=methods, plan=lambda planner: planner.formula("ate"))


BROKEN = [
    ("layout", "answers_its_example", centred(lambda y, table: np.subtract(y, 1, out=y))),
    ("layout", "ignores_the_order_of_rows", centred(lambda y, table: np.sort(y))),
    ("layout", "influence_is_the_derivative", centred(less_its_mean)),
    ("layout", "survives_saving", centred(details=object())),
    ("estimand", "names_methods_that_exist", by_methods(["tlme"])),
    ("estimand", "names_methods_that_exist", by_methods("tmle")),
    ("check", "passes_a_sound_table", SimpleNamespace(check=lambda task: [tk.Finding("table", "Something is odd.")])),
    (
        "check",
        "shares_no_cell",
        SimpleNamespace(check=lambda task: [tk.Finding("table", str(task.table.raw("x").max()))]),
    ),
    ("imputer", "fills_only_the_gaps", imputer(after=lambda draws, task: [{"x": d["x"].round()} for d in draws])),
    ("imputer", "follows_its_seed", imputer(lambda task: replace(task, seed=0))),
    ("imputer", "draws_and_does_not_predict", imputer(after=lambda draws, task: draws[:1] * task.count)),
    ("imputer", "uses_the_outcome", imputer(lambda task: replace(task, columns=task.columns[:-1]))),
    ("imputer", "honours_weights", imputer(lambda task: replace(task, weights=None))),
    ("method", "finds_a_known_effect", method(lambda mean: replace(mean, value=2 * mean.value))),
    ("method", "influence_has_the_right_size", method(lambda mean: replace(mean, influence=mean.influence / 1000))),
    ("method", "follows_the_scale", method(lambda mean: replace(mean, value=np.clip(mean.value, -5, 5)))),
    ("method", "honours_weights", method(before=lambda track: replace(track, weights=track.population))),
    ("method", "leaves_its_inputs_alone", method(before=shift_predictions)),
    ("method", "survives_saving", SimpleNamespace(estimate=lambda task: task.features() and method().estimate(task))),
    ("estimand", "influence_is_the_derivative", forgetful_policy()),
    ("estimand", "influence_is_the_derivative_over_time", forgetful_policy()),
    ("estimand", "survives_saving", tk.Function(np.square, [tk.Static(1)])),
    ("variance", "honours_strata", without_strata()),
    ("outcome_learner", "predicts_in_shape_and_range", Learner(after=lambda p: p[:, None])),
    ("outcome_learner", "predicts_in_shape_and_range", Learner(after=lambda p: 2 * p)),
    ("outcome_learner", "predicts_in_shape_and_range", Learner(after=lambda p: p * np.nan)),
    ("outcome_learner", "predicts_each_row_alone", Learner(after=lambda p: p - p.mean() + 50)),
    ("propensity_learner", "allows_an_absent_class", Learner(renumber_classes)),
    ("propensity_learner", "learns_a_signal", Learner(after=lambda p: 1 - p if p.ndim == 1 else p)),
    ("outcome_learner", "learns_a_signal", Learner(lambda task: changed(task, target=task.target[::-1]))),
    ("propensity_learner", "predicts_the_mean_without_splits", Learner(after=lambda p: 0.4 * p)),
    ("outcome_learner", "fits_fractional_targets", Learner(lambda task: changed(task, target=task.target.round()))),
    ("outcome_learner", "honours_weights", Learner(lambda task: changed(task, weights=None))),
    ("propensity_learner", "honours_weights", Learner(lambda task: changed(task, weights=None))),
    ("outcome_learner", "repeats_under_one_seed", Learner(after=lambda p: p + fresh_noise())),
    ("outcome_learner", "repeats_under_one_seed", Learner(seed_globally)),
    ("outcome_learner", "leaves_its_inputs_alone", Learner(centre_in_place)),
    ("outcome_learner", "leaves_its_inputs_alone", Learner(add_to_frame)),
    ("outcome_learner", "leaves_itself_alone", Stateful()),
    ("propensity_learner", "weights_balance_each_group", Weighing(after=lambda w: w / 2)),
    ("propensity_learner", "weights_balance_each_group", Weighing(after=lambda w: 0 * w + 2)),
    ("propensity_learner", "weights_follow_a_shift", Weighing(after=lambda w: 1 / w)),
    ("outcome_learner", "keeps_folds_apart", Leaky()),
    ("outcome_learner", "can_be_sent_to_a_worker", locked(Learner())),
    ("link", "maps_invert", link(scaled=False)),
    ("link", "maps_increase", link(lambda p: -logit(p), lambda x: expit(-x))),
    ("link", "keeps_the_bounds", link(np.log, np.exp)),
    ("link", "keeps_the_bounds", link(inverse=lambda x: np.exp(x) / (1 + np.exp(x)))),
    (
        "link",
        "maps_its_domain",
        SimpleNamespace(bounded=False, forward=lambda m, _: m**0.5, inverse=lambda x, _: x * abs(x)),
    ),
    ("link", "solves_the_score", link(inverse=lambda x: expit(x).clip(0.2, 0.8))),
    ("link", "leaves_its_inputs_alone", link(inverse=lambda x: expit(x, out=x))),
    ("link", "can_be_sent_to_a_worker", locked(link())),
    ("variance", "is_a_covariance", variance(np.triu)),
    ("variance", "is_a_covariance", variance(lambda c: 3 * c - 2 * np.diag(c.diagonal()))),
    ("variance", "matches_a_known_variance", variance(lambda c: c / 2)),
    ("variance", "follows_the_scale", variance(lambda c: c + 1e-6 * np.eye(len(c)))),
    ("variance", "honours_clusters", variance(before=lambda task: replace(task, clusters=None))),
    ("variance", "repeats_under_one_seed", variance(lambda c: c * np.exp(fresh_noise()))),
    ("variance", "leaves_its_inputs_alone", variance(before=shift_influence)),
    ("variance", "can_be_sent_to_a_worker", locked(variance())),
    ("scenario", "draws_what_it_names", resampled(lambda sample, n, rng: sample(100, rng))),
    ("scenario", "draws_from_the_generator", resampled(lambda sample, n, rng: sample(n, np.random.default_rng()))),
    ("scenario", "draws_from_the_generator", resampled(lambda sample, n, rng: sample(n, np.random.default_rng(1)))),
    ("scenario", "states_the_truth", scenario(truth={label: v + 0.5 for label, v in scenario().truth.items()})),
    ("scenario", "can_be_sent_to_a_worker", locked_scenario()),
    ("command", "explains_itself", click.Command("silent")),
]


@pytest.mark.parametrize(("kind", "name", "broken"), BROKEN, ids=[f"{kind} {name}" for kind, name, _ in BROKEN])
def test_a_check_fails_and_says_how_to_mend_it(kind, name, broken):
    case = next(case for case in testing.cases(kind, broken) if case.name == name)
    with pytest.raises(testing.ConformanceError, match=rf"(?s){name}\.\n  Promise: \w.+Seen: \S.+To mend it: \w"):
        case()


def test_no_check_lacks_a_broken_plugin():
    checks = {check for checks in testing.CHECKS.values() for check in checks}
    assert {next(c for c in testing.CHECKS[kind] if c.__name__ == name) for kind, name, _ in BROKEN} == checks


@pytest.mark.parametrize(
    ("kind", "sound"),
    [
        ("outcome_learner", Learner()),
        ("propensity_learner", Learner()),
        ("propensity_learner", Weighing()),
        ("method", method()),
        ("layout", centred()),
        ("estimand", by_methods(["aipw"])),
        ("link", link()),
        ("variance", variance()),
    ],
)
def test_the_same_plugins_pass_when_they_are_not_broken(kind, sound):
    assert [case.problem() for case in testing.cases(kind, sound)] == [None] * len(testing.CHECKS[kind])


def test_check_lists_every_broken_promise():
    with pytest.raises(testing.ConformanceError, match=r"(?s)honours_weights.*can_be_sent_to_a_worker"):
        testing.check("outcome_learner", locked(Learner(lambda task: changed(task, weights=None))))


def test_a_variance_may_refuse_clusters():
    def refuse(task):
        if task.clusters is not None:
            raise tk.OptionError("This variance needs independent rows.")
        return task

    assert not any(case.problem() for case in testing.cases("variance", variance(before=refuse)))


def test_a_check_that_does_not_run_is_a_skip_with_its_reason():
    cases = {case.name: case for case in testing.cases("outcome_learner", "mean")}
    for name, reason in {"learns_a_signal": "by design", "allows_an_absent_class": "no categorical"}.items():
        with pytest.raises(SkipTest, match=reason):
            cases[name]()
        assert cases[name].problem() is None and reason in cases[name].excuse


def test_an_estimand_is_refused_by_a_method_that_it_does_not_name():
    table, estimands = testing.discrete_table(w=[0, 1], a=[0, 1], y=[0, 1]), {"it": by_methods(["aipw"])}
    with pytest.raises(tk.OptionError, match="aipw"):
        tk.TMLE().fit(table, outcome="y", treatment="a", covariates=["w"], estimands=estimands)


def test_a_component_that_cannot_be_made_says_so():
    with pytest.raises(testing.ConformanceError, match=r"(?s)cannot be made.*example_options"):
        testing.check("outcome_learner", {"name": "subset"})
