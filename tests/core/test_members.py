"""A misspelt optional member is an error, since it would otherwise be passed over."""

from dataclasses import dataclass

import pytest

import tmlekit as tk


class Variance:
    honors_strata = True

    def estimate(self, task): ...


class Learner:
    def fit(self, task): ...

    def fit_fold(self, folded): ...


class Link:
    boundd = False

    def forward(self, values, bounds): ...

    def inverse(self, values, bounds): ...


class Design(tk.Layout):
    def prepares(self, table, roles): ...


@pytest.mark.parametrize(
    ("kind", "component", "meant"),
    [
        ("variance", Variance(), "honours_strata"),
        ("outcome_learner", Learner(), "fit_folds"),
        ("link", Link(), "bounded"),
        ("layout", Design(), "prepare"),
    ],
)
def test_a_near_miss_is_named(kind, component, meant):
    with pytest.raises(tk.PluginError, match=f"Did you mean '{meant}'"):
        tk.resolve(kind, component)


def test_options_and_unrelated_members_are_left_alone():
    @dataclass
    class Estimand:
        method: str = "mine"

        def plan(self, planner): ...

        def helper(self): ...

    assert tk.resolve("estimand", Estimand()).method == "mine"
