"""Findings and sections are plain data, which every view lays out and a saved result keeps."""

import base64
import html
import json
import re
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tmlekit as tk

SAVED = Path(__file__).parent / "saved"
EFFECTS = pd.DataFrame({"rows": [3, 40, 50], "estimate": [0.11, 0.222, np.nan], "share": [0.03, 0.43, 0.54]})
BAND = tk.Series(np.arange(3), [0.1, 0.2, np.nan], [0, 0.1, 0.2], [0.2, 0.3, np.inf], "treated")
SECTION = tk.Section(
    "Who <gains>",
    [
        "The old gain most.",
        tk.Finding.of("age", "The oldest is ", tk.Private("104", "old"), ".", severity="note"),
        tk.SectionTable.of(
            EFFECTS.set_axis(pd.Index(["infant", "middle", "senior"], name="group")),
            "By age.",
            counts=["rows"],
            shares=["share"],
            unit_of="ate",
        ),
        tk.SectionTable(["born"], [[pd.Timestamp("1921-03-07")]], is_private=True, is_folded=True),
        tk.SectionFigure("curves", [BAND], "A curve.", "Age", unit_of="ate", reference=0),
        tk.SectionFigure("intervals", [BAND], "Calibration.", reference="diagonal", unit_of="ate"),
        tk.SectionFigure("intervals", [tk.Series(["$a$", "b"], [1, 2], [0.5, 1], [2, 4])], "Ratios.", log_scale=True),
        tk.SectionFigure("bars", [tk.Series(["age", "sex"], [0.9, 0.1])], "Importance."),
    ],
    headline=["The effect grows with age."],
    speaks_for=["ate"],
    methods=["Ages were grouped."],
)


def page(result, tmp_path, **options):
    result.report(tmp_path / "report.html", **options)
    return html.unescape((tmp_path / "report.html").read_text(encoding="utf-8"))


def test_a_saved_section_is_laid_out_in_the_report_and_the_summary(fitted, tmp_path):
    replace(fitted("binary"), fixed_sections=(SECTION,)).save(tmp_path / "result.tmle")
    result = tk.load(tmp_path / "result.tmle")
    assert result.sections == (SECTION,)
    text = page(result, tmp_path)
    leads = re.findall(r'<p class="lead">(.*?)</p>', text)
    assert leads[0] == "The effect grows with age." and len(leads) == len(result.estimates)
    part = text.partition("<h2>Who <gains></h2>")[2].partition("</section>")[0]
    assert "The oldest is old." in part and "54.0%" in part and "percentage points" in part
    assert not any(hidden in re.sub(r"<img.*?>", "", part) for hidden in ("infant", "middle", "1921"))
    figures = [base64.b64decode(each).decode() for each in re.findall(r'base64,([^"]*)', part)]
    assert len(figures) == 4 and "(percentage points)" in figures[0] and "$a$" in figures[2]
    assert "Ages were grouped." in text.partition("<h2>Methods")[2]
    assert all(words in repr(result) for words in ("The effect grows", "The oldest is 104.", "infant", "43.0%"))
    assert all(words in result._repr_html_() for words in ("The oldest is 104.", "22.20", "1921-03-07"))


def test_the_verdict_on_overlap_follows_the_topic_and_not_the_words(fitted, tmp_path):
    findings = (tk.Finding("positivity", "Nobody old is treated."), tk.Finding("age", "A remark.", severity="note"))
    result = replace(fitted("bare"), findings=findings)
    assert result.warnings == ("Nobody old is treated.",) and "A remark." in repr(result)
    assert isinstance(findings[0].warning(), tk.PositivityWarning)
    text = page(result, tmp_path)
    assert "Overlap: poor" in text and "A remark." in text
    assert "Overlap: poor" not in page(replace(result, findings=(tk.Finding("mood", "Positivity helps."),)), tmp_path)


def test_a_caught_warning_gives_its_finding_and_any_other_stays_with_the_analyst():
    finding = tk.Finding("age", "Shared.", "Private.")
    assert tk.Finding.of_warning(finding.warning()) == finding
    foreign = tk.Finding.of_warning(UserWarning("Unknown category 'Smith'"))
    assert "Smith" in foreign.detail and "Smith" not in foreign.text


def test_the_cells_in_a_warning_of_format_2_stay_with_the_analyst(tmp_path):
    """Release 0.3.0 wrote the file."""
    result = tk.load(SAVED / "warned-2.tmle")
    with pytest.warns(tk.TmlekitWarning, match="9999999|age >= 70"):
        retargeted = result.retarget(link="identity")
    assert result.findings[:2] == retargeted.findings[:2] and "is 9999999 in row 17" in result.warnings[0]
    text = page(result, tmp_path)
    assert "9999999" not in text and ">= 70" not in text and "Column 'z'" in text and "Overlap: poor" in text


def test_a_warning_of_format_1_is_kept_for_the_analyst(tmp_path):
    with zipfile.ZipFile(SAVED / "point-1.tmle") as old, zipfile.ZipFile(tmp_path / "old.tmle", "w") as new:
        index = json.loads(old.read("result.json"))
        index["result"]["targeting"]["warnings"] = ["Positivity is in doubt for more: doses run from 17.25 to 93.5."]
        for name in old.namelist():
            new.writestr(name, json.dumps(index) if name == "result.json" else old.read(name))
    (finding,) = tk.load(tmp_path / "old.tmle").findings
    assert finding.topic == "positivity" and "17.25" in finding.detail and "17.25" not in finding.text


@pytest.mark.parametrize(
    "make",
    [
        lambda: tk.Section("A", "One text."),
        lambda: tk.Section("A", [EFFECTS]),
        lambda: tk.SectionTable(["a"], [[1, 2]]),
        lambda: tk.SectionTable.of(EFFECTS, counts=["row"]),
        lambda: tk.Series([1, 2], [1]),
        lambda: tk.SectionFigure("pie", [BAND], ""),
        lambda: tk.SectionFigure("curves", [tk.Series(["a"], [1])], ""),
        lambda: tk.Finding("age", "Text.", severity="grave"),
    ],
)
def test_a_slip_is_refused_when_it_is_made(make):
    with pytest.raises(tk.OptionError):
        make()
