"""Ordinal outcomes and wins, against counts of pairs."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import tmlekit as tk
from tests.cli.conftest import Program
from tests.tables import glms

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")

LEVELS = ["none", "mild", "moderate", "severe"]
ROLES = {"outcome": "pain", "treatment": "a"}


def table(size=400, seed=0):
    rng = np.random.default_rng(seed)
    w = rng.normal(size=size)
    a = rng.binomial(1, 1 / (1 + np.exp(-0.8 * w)))
    latent = w + 0.7 * a + rng.normal(size=size)
    pain = pd.cut(latent, [-np.inf, -0.5, 0.5, 2, np.inf], labels=LEVELS)
    return pd.DataFrame({"w": w, "a": a, "latent": latent, "pain": pain, "weight": rng.uniform(0.2, 3, size)})


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.integers(60, 300), st.sampled_from([0, 1, 8]), st.booleans())
def test_without_covariates_wins_are_counts_of_pairs(size, digits, is_weighted):
    data = table(size, size).round({"latent": digits})
    data = data if is_weighted else data.assign(weight=1.0)
    result = tk.TMLE().fit(
        data,
        outcome="latent",
        treatment="a",
        covariates=[],
        weights="weight",
        estimands=["win_probability", "win_ratio"],
    )
    treated, controls = data[data.a == 1], data[data.a == 0]
    gaps = np.subtract.outer(treated.latent.to_numpy(), controls.latent.to_numpy())
    wins, losses = (np.average(won, weights=np.outer(treated.weight, controls.weight)) for won in (gaps > 0, gaps < 0))
    assert result["win_probability"].estimate == pytest.approx(wins + (1 - wins - losses) / 2, abs=1e-8)
    assert result["win_ratio"].estimate == pytest.approx(wins / losses, rel=1e-7)


def test_an_ordered_categorical_is_ordinal(tmp_path):
    data = table()
    result = glms().fit(data, **ROLES, covariates=[])
    treated, controls = (data.pain.cat.codes[data.a == arm].to_numpy() for arm in (1, 0))
    won = (1 + np.sign(np.subtract.outer(treated, controls))) / 2
    assert result["win_probability"].estimate == pytest.approx(stats.mannwhitneyu(treated, controls)[0] / won.size)
    delong = np.sqrt(stats.sem(won.mean(axis=0)) ** 2 + stats.sem(won.mean(axis=1)) ** 2)
    assert result["win_probability"].std_error == pytest.approx(delong, rel=0.01)
    for (arm, level), share in data.groupby("a").pain.value_counts(normalize=True).items():
        assert result[f"distribution[{arm}][{level}]"].estimate == pytest.approx(share)
    assert "pain (ordinal)" in repr(result)

    result.save(tmp_path / "saved.tmle")
    (figure,) = (block for block in tk.load(tmp_path / "saved.tmle").sections[0].blocks if not isinstance(block, str))
    assert [series.name for series in figure.series] == LEVELS
    assert [bar.get_x() + bar.get_width() for bar in tk.draw(figure).patches[-2:]] == pytest.approx([100, 100])


def test_the_defaults_remove_confounding_and_reversing_the_scale_swaps_wins_and_losses():
    data = table(3000)
    result = tk.TMLE().fit(data, **ROLES, covariates=["w"])
    for arm in (0, 1):
        truths = np.diff(stats.norm.cdf([-np.inf, -0.5, 0.5, 2, np.inf], 0.7 * arm, np.sqrt(2)))
        for level, truth in zip(LEVELS, truths, strict=True):
            found = result[f"distribution[{arm}][{level}]"]
            assert found.estimate == pytest.approx(truth, abs=4 * found.std_error)
    one, other = (
        glms().fit(data, outcome=tk.Ordinal("pain", levels), treatment="a", covariates=["w"])["win_probability"]
        for levels in (LEVELS, LEVELS[::-1])
    )
    assert one.estimate == pytest.approx(1 - other.estimate, abs=1e-6)


def test_no_effect_is_a_half():
    data = {"a": [0, 1] * 60, "pain": pd.Categorical(np.repeat(LEVELS, 30), LEVELS, ordered=True)}
    found = glms().fit(data, **ROLES, covariates=[])["win_probability"]
    assert (found.estimate, found.p_value) == pytest.approx((0.5, 1))


def test_levels_that_are_numbers_keep_their_mean():
    data = table()
    scores = data.pain.cat.rename_categories([0, 1, 5, 10])
    ordinal, plain = (
        glms().fit(data.assign(pain=own), **ROLES, covariates=["w"]) for own in (scores, scores.astype(int))
    )
    assert ordinal["ate"] == plain["ate"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"estimands": "ate"}, "an order but no mean"),
        ({"estimands": "median"}, "not numbers"),
        ({"outcome": tk.Ordinal("pain", LEVELS[:3])}, "'severe', which `levels` does not list"),
        ({"outcome": tk.Ordinal("pain", LEVELS), "event": "none"}, "leave out `event`"),
        ({"outcome": "latent", "estimands": "distribution"}, "the limit is 30"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(tk.TmlekitError, match=message):
        glms().fit(table(), **(ROLES | arguments), covariates=[])


def test_from_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    program, data, roles = Program(tmp_path), table(), "--treatment a --covariates w"
    ordinal = program.run(data, f"{roles} --outcome pain --levels {','.join(LEVELS)}")
    expected = glms().fit(data, **ROLES, covariates=["w"])["win_probability"]
    assert f"is {expected.estimate:.1%}" in " ".join(ordinal.stdout.split()), ordinal.stderr
    quantiles = program.run(data, f"{roles} --outcome latent --quantiles 0.1,0.9")
    assert "quantiles[0.9]" in quantiles.stdout, quantiles.stderr
    assert "--levels" in program.error(data, f"{roles} --outcome pain")
