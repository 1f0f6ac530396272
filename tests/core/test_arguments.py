"""Whatever is passed to `fit`, it gives a result or one of our errors."""

import datetime

import numpy as np
import pandas as pd
import pytest

import tmlekit as tk
from tables import ROLES, confounded, glms

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")

DATA = confounded(60).assign(g=lambda d: d.index % 12, s=lambda d: np.where(d.index % 2, "F", "M"), one=1)
ODD = [
    *(None, True, 0, -1, 1.5, np.nan, np.inf, 1j, pd.NA, pd.NaT, np.int64(1), datetime.date(2020, 1, 1), b"w"),
    *("", "w", "a", "y", "g", "s", "one", "ate", "nothing"),
    *([], [None], ["g"], ["g", "s"], [["g"]], [["g", "s"]], [[["g"]]], [[]], ["g", ["s"]], [1, 2], [np.nan], [pd.NA]),
    *((), ("g",), ("g", ["s"]), (0, 1), (1, 0), {"g"}, frozenset(), {}, {"g": "s"}, {"g": None}, {1: [2]}, [{}]),
    *(DATA.w, DATA.a, DATA.s, DATA.a == 1, DATA.w.to_numpy(), DATA.a.to_numpy(), DATA.a.tolist(), DATA.w.tolist()),
    *(DATA, DATA[["g"]], DATA.to_numpy(), DATA.columns[:2], np.array(["g", "s"]), np.array(1), np.array([])),
    *([DATA.w], [DATA.w.to_numpy()], (DATA.w, DATA.x), pd.Categorical(DATA.s), pd.Series([["g"], ["s"]])),
    *(range(2), slice(2), len, lambda history: history, list, object(), ..., tk.Static(1), tk.TMLE, glms()),
]
ARGUMENTS = ["data", *tk.Analysis.model_fields]
ESTIMANDS = {
    "estimand": lambda value: value,
    "policy": lambda value: tk.Mean(value),
    "subgroup": lambda value: tk.Mean(tk.Static(1), subgroup=value),
    "subgroup's value": lambda value: tk.Mean(tk.Static(1), subgroup={"w": value}),
    "treated_with": lambda value: tk.Mean(tk.Static(1), treated_with=value),
    "Subgroups": lambda value: tk.Subgroups(value),
    "Static": lambda value: tk.Static(value),
    "Dynamic": lambda value: tk.Dynamic(value),
    "Stochastic": lambda value: tk.Stochastic(value),
    "Modified": lambda value: tk.Modified(value),
    "Shift": lambda value: tk.Shift(add=value),
    "Incremental": lambda value: tk.Incremental(value),
    "Difference": lambda value: tk.Difference(tk.Static(1), value),
    "Function": lambda value: tk.Function(value, [tk.Static(1)]),
}


def raw_exceptions(fit):
    found = []
    for value in ODD:
        try:
            fit(value)
        except tk.TmlekitError:
            pass
        except Exception as error:
            found.append(f"{value!r:.40}: {error!r:.100}")
    return found


@pytest.mark.parametrize("argument", ARGUMENTS)
def test_no_argument_of_fit_gives_a_raw_exception(argument):
    assert raw_exceptions(lambda value: glms().fit(**{"data": DATA, **ROLES, argument: value})) == []


@pytest.mark.parametrize("make", ESTIMANDS.values(), ids=ESTIMANDS)
def test_no_part_of_an_estimand_gives_a_raw_exception(make):
    assert raw_exceptions(lambda value: glms().fit(DATA, **ROLES, estimands={"asked": make(value)})) == []


@pytest.mark.parametrize("option", tk.TimeToEvent.model_fields)
def test_no_option_of_a_time_to_an_event_gives_a_raw_exception(option):
    data, options = DATA.assign(t=DATA.w.abs(), dead=DATA.y > 0), {"time": "t", "status": "dead", "horizons": [0.5]}
    roles = {"treatment": "a", "covariates": ["x"]}
    assert raw_exceptions(lambda v: glms().fit(data, outcome=tk.TimeToEvent(**options | {option: v}), **roles)) == []


def test_a_function_is_no_subgroup():
    with pytest.raises(tk.OptionError, match=r"`subgroup` .*dict"):
        glms().fit(DATA, **ROLES, estimands={"old": tk.Mean(tk.Static(1), subgroup=lambda d: d.w > 0)})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cluster": ["g", "s"]}, "`cluster` takes the name of one column.*make one column of them"),
        ({"treatment": [["a", "g"]]}, "`treatment` takes the name of a column, or a list of names"),
        ({"weights": DATA.w.abs().to_numpy()}, "`weights` takes .* not the values themselves"),
        ({"outcome": DATA.y}, "`outcome` takes .* not the values themselves"),
        ({"treatment": DATA.a.to_numpy()}, "`treatment` takes .* not the values themselves"),
        ({"reference": [0]}, "`reference` takes one value"),
    ],
)
def test_the_error_names_the_argument_and_what_it_takes(arguments, message):
    with pytest.raises(tk.OptionError, match=message):
        glms().fit(DATA, **ROLES | arguments)


@pytest.mark.parametrize("wrap", [tuple, iter, np.array, pd.Index, pd.Series, dict.fromkeys])
def test_names_may_come_in_any_ordered_collection(wrap):
    analysis = tk.Analysis(**ROLES | {"covariates": wrap(["w", "x"])})
    assert analysis.replace(cluster="g").roles.covariates == ("w", "x")
