"""Formulas are drawn whole, and pages print whole, in Chromium and in Firefox."""

import base64
import io
import re

import numpy as np
import pytest
from matplotlib.image import imread
from pypdf import PdfReader

# A root's sign is drawn by the browser, so only the pixels say how far it reaches. The font is what lets it stretch.
MEASURES = """async () => {
  const fonts = await document.fonts.load("1em 'STIX Two Math'");
  const cut = [...document.querySelectorAll("math[display=block]")].filter(formula => {
    const box = formula.parentElement.getBoundingClientRect();
    return [...formula.querySelectorAll("*")].map(part => part.getBoundingClientRect())
      .some(part => part.height > 0 && (part.top < box.top || part.bottom > box.bottom));
  });
  return {fonts: fonts.length, cut: cut.map(formula => formula.textContent)};
}"""
ROOT = "math[display=block] msqrt:has(mfrac)"


class Chromium:
    def __init__(self, page):
        self.page, self.open, self.run, self.pdf = page, page.goto, page.evaluate, page.pdf

    def picture(self, selector):
        return self.page.locator(selector).first.screenshot()


class Firefox:
    def __init__(self, driver):
        self.driver, self.open = driver, driver.get

    def run(self, function):
        return self.driver.execute_script(f"return ({function})()")

    def pdf(self):
        return base64.b64decode(self.driver.print_page())

    def picture(self, selector):
        return self.driver.find_element("css selector", selector).screenshot_as_png


@pytest.fixture(params=["chromium", "firefox"])
def engine(request):
    if request.param == "chromium":
        return Chromium(request.getfixturevalue("page"))
    return Firefox(request.getfixturevalue("firefox"))


def test_no_formula_loses_its_top_or_its_foot(site, address, engine):
    pages = [path.name for path in site.glob("*.html") if 'display="block"' in path.read_text("utf-8")]
    assert pages
    for name in pages:
        engine.open(address + name)
        assert engine.run(MEASURES) == {"fonts": 1, "cut": []}, name


def test_the_root_in_the_bias_bound_reaches_below_the_fraction_line(address, engine):
    engine.open(address + "sensitivity.html")
    engine.run(MEASURES)
    brightness = imread(io.BytesIO(engine.picture(ROOT)))[:, :, 0]
    height, width = brightness.shape
    ink = abs(brightness - np.median(brightness)) > 0.3
    # The sign stands left of the fraction, and its point must be beside the denominator.
    assert ink[int(0.8 * height) :, : width // 5].any()


def test_a_printed_page_keeps_its_outputs_and_drops_the_menu(address, engine):
    engine.open(address + "estimands.html")
    shown = engine.run("() => [...document.querySelectorAll('.printed')].map(output => output.textContent).join(' ')")
    printed = "".join("".join(sheet.extract_text() for sheet in PdfReader(io.BytesIO(engine.pdf())).pages).split())
    numbers = re.findall(r"\d+\.\d+", shown)
    assert numbers and [number for number in numbers if number not in printed] == []
    assert "Preparethetable" not in printed
