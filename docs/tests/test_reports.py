"""A report on a phone, and on paper from Chromium and from Firefox."""

import base64
import io
from pathlib import Path

import pandas as pd
import pytest
from pypdf import PdfReader

import tmlekit as tk

COHORT = Path(__file__).parents[2] / "examples" / "cohort.csv"
SCROLLED = """table => {
  table.scrollLeft = table.scrollWidth;
  const name = table.querySelector("td").getBoundingClientRect();
  return [table.scrollLeft, name.left - table.getBoundingClientRect().left];
}"""


@pytest.fixture(scope="module")
def result():
    estimator = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1)
    return estimator.fit(pd.read_csv(COHORT), outcome="ldl_1y", treatment="statin", covariates=["age", "sex"])


@pytest.fixture(scope="module")
def report(result, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    result.report(path)
    return path.as_uri()


def test_the_names_of_rows_stay_in_view_on_a_phone(browser, report):
    with browser.new_page(viewport={"width": 360, "height": 740}) as phone:
        phone.goto(report)
        assert phone.evaluate("document.documentElement.scrollWidth") == 360
        scrolled, offset = phone.locator("#overlap-and-weights .scroll").first.evaluate(SCROLLED)
    assert scrolled > 0
    assert abs(offset) < 1


@pytest.mark.parametrize("engine", ["chromium", "firefox"])
def test_paper_has_the_estimates_and_the_methods_but_not_the_settings(engine, request, result, report):
    if engine == "firefox":
        driver = request.getfixturevalue("firefox")
        driver.get(report)
        pdf = base64.b64decode(driver.print_page())
    else:
        with request.getfixturevalue("browser").new_page() as window:
            window.goto(report)
            pdf = window.pdf()
    printed = "".join("".join(sheet.extract_text() for sheet in PdfReader(io.BytesIO(pdf)).pages).split())
    for expected in (*map(tk.number, result["ate"].ci), "Weusedtmlekit", "(notprinted)"):
        assert expected in printed
    assert "propensity_bound" not in printed
