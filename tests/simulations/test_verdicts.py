"""A study's page says at its top which estimators fail."""

import html
import re

import tmlekit_simulations as sim
from tmlekit_simulations import report


def test_intervals_that_miss_are_marked(monkeypatch):
    monkeypatch.setattr(report, "_figure", lambda drawing: "")
    study = sim.Study(scenarios="binary", estimators={"crude": "unadjusted"}, sizes=[3000], replicates=12)
    page = report.page(study.run(n_jobs=1, progress=False), "Study", [])
    text = html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", "", page, flags=re.DOTALL))
    assert "by crude, on tables from binary" in text
    assert "crude: poor. Its intervals miss too often." in text
    assert "MISSES" in text
