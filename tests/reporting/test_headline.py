"""The top of a report, and the words and units that the user chose."""

import html
import re

import numpy as np
import pandas as pd
import pytest

import tmlekit as tk
from tables import ROLES, glms, saturated, t40
from tmlekit._base.axes import distinct_labels
from tmlekit.results.report import headline, prose
from tmlekit.results.report.balance import Balance
from tmlekit.results.report.wording import Wording

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")


def words(page):
    return html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", "", page, flags=re.DOTALL))


def verdicts(result, **options):
    wording = Wording(result, **options)
    return words(headline.verdicts(wording, Balance(wording)))


def test_the_verdicts_of_the_hand_computed_table():
    text = verdicts(saturated().fit(t40(), **ROLES))
    assert "poor" not in text
    assert "largest standardised difference is 0.00" in text
    assert "risk ratio of 3.41 " in text  # 2 + √2, from a risk ratio of 2
    assert "Missing data. No value is missing." in text


def test_imbalance_after_weighting_is_marked():
    assert "Balance: poor." in verdicts(saturated(propensity_learner="mean").fit(t40(), **ROLES))


def test_many_missing_outcomes_are_marked():
    data = pd.concat([t40()] * 5, ignore_index=True)
    text = verdicts(glms().fit(data.assign(y=data.y.mask(data.index % 5 < 2)), **ROLES))
    assert "Missing data: poor. 40.0% of rows have no outcome" in text


def test_the_worst_step_is_named(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(2000, 3)), columns=["w", "l2", "y"]).assign(a1=rng.integers(2, size=2000))
    data["a2"] = (data.l2 + rng.normal(size=2000) > 0).astype(int)
    result = glms(propensity_learner="mean").fit(
        data, outcome="y", treatment=["a1", "a2"], covariates=["w"], time_varying=[[], ["l2"]]
    )
    assert re.search(r"Balance: poor\..* for l2 at a2;", verdicts(result))
    result.report(tmp_path / "report.html", names={2: "month 6"}, unit="mmol/L")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for phrase in ("for l2 at month 6", "mmol/L", "always 1", "Balance at every step"):
        assert phrase in words(page)
    links = re.findall(r'href="#([^"]+)"', page)
    assert links == re.findall(r'<section id="([^"]+)"', page) != []


def test_a_name_for_nothing_is_refused():
    with pytest.raises(tk.OptionError, match="no policy or step"):
        Wording(saturated().fit(t40(), **ROLES), names={"treeted": "statin"})


def test_simultaneous_intervals_reach_the_findings():
    result = saturated().fit(t40(), **ROLES)
    low, high = 100 * result.to_frame(means=True, simultaneous=True).loc["ate", ["ci_lower", "ci_upper"]]
    finding = prose.finding(Wording(result, simultaneous=True), "ate")
    assert f"95% simultaneous interval {low:.1f} to {high:.1f}" in finding
    assert low < 100 * result["ate"].ci[0]


def test_a_folded_finding_with_an_effect_is_named():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.repeat(list("abcdefghijkl"), 100), "a": np.tile([0, 1], 600)})
    data["y"] = np.repeat(rng.normal(size=600), 2) + data.a * (data.g == "l")  # pairs differ only in the last group
    result = glms().fit(data, outcome="y", treatment="a", covariates=["g"], estimands={"ate": tk.Subgroups("g")})
    [label] = [label for label in result if label.endswith("l]")]
    assert f"4 more findings. The interval excludes no effect for {label}." in words(
        "".join(headline.findings(Wording(result)))
    )


def test_long_labels_stay_apart():
    names = [f"{'systolic pressure ' * 3}{middle}{' at the first visit' * 3}" for middle in ("left", "right", "left ")]
    labels = distinct_labels(names, 30)
    assert len(set(labels)) == 3
    assert max(map(len, labels)) <= 30
    means = [f"mean[statin = {arm} | sex={sex}, smoking=current]" for arm in ("yes", "no") for sex in ("f", "m")]
    assert distinct_labels(means, 30) == ["…yes, f", "…yes, m", "…no, f", "…no, m"]
