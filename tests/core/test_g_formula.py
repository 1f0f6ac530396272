"""With saturated models TMLE is the g-formula, whose derivative in each row's weight is the influence curve."""

import numpy as np
import pandas as pd
import pytest

import tmlekit as tk
from tables import saturated

END_OF_STUDY = {
    "outcome": "z",
    "treatment": ["a1", "a2"],
    "covariates": ["w"],
    "time_varying": [[], ["l2"]],
    "observed": ["c1", "c2"],
}
SURVIVAL = END_OF_STUDY | {"outcome": ["y1", "y2"], "competing": ["d1", "d2"], "attended": [None, "v2"]}


def draw(levels, size):
    rng = np.random.default_rng(0)

    def coin(chance, sides=1):
        return rng.binomial(sides, chance, size)

    w = coin(0.5)
    a1 = coin(0.4 + 0.2 * w, levels - 1)
    c1, y1, v2 = coin(0.95 - 0.1 * w), coin(0.2 - 0.05 * a1 + 0.1 * w), coin(0.9 - 0.1 * a1 * w)
    d1, l2 = coin(0.1) * (1 - y1), coin(0.3 + 0.2 * a1)
    a2 = coin(0.35 + 0.3 * l2, levels - 1)
    c2, y2 = c1 * v2 * coin(0.9 - 0.2 * l2), y1 | (1 - d1) * coin(0.3 + 0.3 * l2 - 0.1 * a2)
    columns = {"w": w, "a1": a1, "c1": c1, "y1": y1, "d1": d1, "v2": c1 * v2, "l2": l2, "a2": a2, "c2": c2, "y2": y2}
    return pd.DataFrame(columns | {"d2": coin(0.1) * (1 - y2), "z": 10 * coin(0.2 + 0.2 * l2 + 0.1 * a1 + 0.1 * a2, 2)})


class GFormula:
    """Sums over the tree of histories. A tiny imaginary part in each kind of row's weight carries the derivative."""

    def __init__(self, data, weights, survival):
        kinds = data.groupby(list(data))
        self.rows, self.kind = kinds.size().index.to_frame(index=False), kinds.ngroup().to_numpy()
        self.columns = {name: self.rows[name].to_numpy() for name in self.rows}
        self.weights, self.survival, self.totals = weights, survival, np.bincount(self.kind, weights)

    def total(self, among):
        return self.totals @ among + 1e-30j * among

    def average(self, name, among, then, **known):
        values = self.columns[name]
        parts = [(among & (values == value), value) for value in np.unique(values[among])]
        return sum(self.total(part) * then(part, **known, **{name: value}) for part, value in parts) / self.total(among)

    def mean(self, rule, horizon=2, among=None, treated_with=None):
        """``rule(natural treatment, known history, step)`` gives {level: probability}."""
        column = self.columns

        def treat(step, then):
            def given_history(rows, **known):
                def given_natural(_, **natural):
                    chances = rule(natural[f"a{step}"], known, step).items()
                    return sum(
                        chance * then(rows & (column[f"a{step}"] == level) & (column[f"c{step}"] == 1), known, level)
                        for level, chance in chances
                    )

                return self.average(f"a{step}", rows, given_natural)

            return given_history

        def after_first(rows, known, level):
            def onward(alive):
                return self.average("l2", alive, treat(2, after_second), **known, a1=level)

            if not self.survival:
                return onward(rows)
            risk, alive = self.total(rows & (column["y1"] == 1)), rows & (column["y1"] + column["d1"] == 0)
            later = self.total(alive) * onward(alive & (column["v2"] == 1)) if horizon == 2 else 0
            return (risk + later) / self.total(rows)

        def after_second(rows, known, level):
            name = "y2" if self.survival else "z"
            return self.average(name, rows, lambda _, **outcome: outcome[name])

        population = np.ones(len(self.rows), dtype=bool) if among is None else column["w"] == among
        if treated_with is not None:
            population = population & (column["a1"] == treated_with)
        return self.average("w", population, lambda _, w: treat(1, after_first)(column["w"] == w, w=w))

    def estimate(self, value, clusters=None):
        terms = pd.Series(self.weights * value.imag[self.kind] * 1e30)
        terms = terms if clusters is None else terms.groupby(clusters).sum()
        return value.real[0], np.sqrt(len(terms) * terms.var())


def assert_agrees(found, expected):
    assert (found.estimate, found.std_error) == pytest.approx(expected, rel=1e-6)


def always(level):
    return lambda natural, known, step: {level: 1}


def unchanged(natural, known, step):
    return {natural: 1}


POLICIES = {
    "static": (2, tk.Static(1), always(1)),
    "sequence": (2, tk.Static([0, 1]), lambda natural, known, step: {step - 1: 1}),
    "dynamic": (
        2,
        tk.Dynamic(lambda past, step: past.w if step == 1 else past.l2 != past.a1),
        lambda natural, known, step: {known["w"] if step == 1 else int(known["l2"] != known["a1"]): 1},
    ),
    "stochastic": (2, tk.Stochastic(0.3), lambda natural, known, step: {0: 0.7, 1: 0.3}),
    "stochastic by history": (
        2,
        tk.Stochastic(lambda past, step: past.w if step == 1 else 0.2 + 0.5 * past.l2),
        lambda natural, known, step: {1: (p := known["w"] if step == 1 else 0.2 + 0.5 * known["l2"]), 0: 1 - p},
    ),
    "natural": (2, tk.Natural(), unchanged),
    "stochastic over three arms": (3, tk.Stochastic({0: 0.25, 2: 0.75}), lambda *_: {0: 0.25, 2: 0.75}),
    "shift of levels": (3, tk.Shift(add=1, upper=2), lambda natural, known, step: {min(natural + 1, 2): 1}),
    "modified": (
        3,
        tk.Modified(lambda dose, past, step: np.where(past.w == step - 1, 2 - dose, dose // 2)),
        lambda natural, known, step: {2 - natural if known["w"] == step - 1 else natural // 2: 1},
    ),
}


@pytest.mark.parametrize("survival", [False, True])
@pytest.mark.parametrize("name", POLICIES)
def test_policies_with_weights_clusters_and_subgroups(name, survival):
    levels, policy, rule = POLICIES[name]
    data = draw(levels, 1500 if levels == 2 else 4000)
    weights, clusters = np.random.default_rng(1).exponential(size=len(data)), np.sqrt(data.index).astype(int)
    formula = GFormula(data, weights, survival)
    result = saturated(prediction_clip=1e-12).fit(
        data.assign(k=weights, site=clusters),
        **SURVIVAL if survival else END_OF_STUDY,
        weights="k",
        cluster="site",
        estimands={"all": policy, "some": tk.Mean(policy, subgroup={"w": 1})},
    )
    for each in (result, result.retarget(link="identity", fluctuation="covariate")):
        assert_agrees(each["all"], formula.estimate(formula.mean(rule), clusters))
        assert_agrees(each["some"], formula.estimate(formula.mean(rule, among=1), clusters))
    if survival:
        assert_agrees(result.curve("all").loc[1], formula.estimate(formula.mean(rule, horizon=1), clusters))


@pytest.mark.parametrize("name", POLICIES)
def test_right_ratios_repair_flat_outcome_models(name):
    levels, policy, rule = POLICIES[name]
    data = draw(levels, 1500 if levels == 2 else 4000)
    formula = GFormula(data, np.ones(len(data)), survival=True)
    result = saturated(outcome_learner="mean").fit(data, **SURVIVAL, estimands={"it": policy})
    assert result["it"].estimate == pytest.approx(formula.mean(rule).real[0], rel=1e-6)


@pytest.fixture(scope="module")
def data():
    return draw(2, 1500)


@pytest.fixture(scope="module")
def formula(data):
    return GFormula(data, np.ones(len(data)), survival=True)


def test_contrasts(data, formula):
    one, none, natural = tk.Static(1), tk.Static(0), tk.Natural()
    estimands = {
        **{name: name for name in ("ate", "rr", "or", "rmst")},
        "months": tk.RestrictedMean(one, times=[3, 12]),
        "attributable": tk.Function(lambda a, b: 1 - a / b, [none, natural]),
        "nested": tk.Difference(tk.Ratio(one, none), tk.Ratio(natural, none)),
        "by w": tk.Subgroups("w"),
    }
    result = saturated().fit(data, **SURVIVAL, estimands=estimands)
    r1, r0, observed = formula.mean(always(1)), formula.mean(always(0)), formula.mean(unchanged)
    early1, early0 = formula.mean(always(1), horizon=1), formula.mean(always(0), horizon=1)
    effects = [formula.mean(always(1), among=w) - formula.mean(always(0), among=w) for w in (0, 1)]
    expected = {
        "ate": r1 - r0,
        "rmst": early0 - early1,
        "months": 3 + 9 * (1 - early1),
        "attributable": 1 - r0 / observed,
        "nested": (r1 - observed) / r0,
        "by w[w=0]": effects[0],
        "by w[w=1]": effects[1],
    }
    for label, value in expected.items():
        assert_agrees(result[label], formula.estimate(value))
    for label, value in {"rr": r1 / r0, "or": r1 / (1 - r1) * (1 - r0) / r0}.items():
        assert_agrees(result[label], (value.real[0], formula.estimate(np.log(value))[1]))
    gap, error = formula.estimate(effects[1] - effects[0])
    assert result.heterogeneity("by w").statistic == pytest.approx((gap / error) ** 2)
    assert result.curve("ate").index.tolist() == [1, 2]


@pytest.mark.parametrize("survival", [False, True])
def test_one_treatment_followed_over_time_and_among_the_treated(data, survival):
    data = data.assign(a2=0)
    formula = GFormula(data, 1.0 + data.l2.to_numpy(), survival)
    roles = (SURVIVAL if survival else END_OF_STUDY) | {"treatment": "a1", "weights": "k"}
    among = {"coin": tk.Mean(tk.Stochastic(0.3), treated_with=1), "natural": tk.Mean(tk.Natural(), treated_with=0)}
    estimands = {"ate": "ate", "att": "att", "atc": "atc", **among}
    result = saturated().fit(data.assign(k=formula.weights), **roles, estimands=estimands)

    def mean(level, treated_with):
        return formula.mean(lambda natural, known, step: {level * (step == 1): 1}, treated_with=treated_with)

    for label, arm in {"ate": None, "att": 1, "atc": 0}.items():
        assert_agrees(result[label], formula.estimate(mean(1, arm) - mean(0, arm)))
    assert_agrees(result["coin"], formula.estimate(0.3 * mean(1, 1) + 0.7 * mean(0, 1)))
    assert_agrees(result["natural"], formula.estimate(mean(0, 0)))


def test_a_function_of_a_difference_that_is_zero(data):
    mirrored = pd.concat([data, data.assign(a1=1 - data.a1, a2=1 - data.a2)])
    difference = tk.Difference(tk.Static(1), tk.Static(0))
    estimands = {"plain": difference, "shifted": tk.Function(lambda effect: 1 + effect, [difference])}
    result = saturated().fit(mirrored, **END_OF_STUDY, estimands=estimands)
    assert result["shifted"].std_error == pytest.approx(result["plain"].std_error, rel=1e-4)
