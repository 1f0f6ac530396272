"""The manual, as a reader's browser shows it."""

import re
import subprocess
import sys
from pathlib import Path

from bs4 import BeautifulSoup

DOCS = Path(__file__).parents[1]
sys.path.insert(0, str(DOCS / "extensions"))
from examples import program  # noqa: E402

CUT_OFF = """() => [...document.querySelectorAll("article table")]
  .filter(table => table.parentElement.scrollWidth > table.parentElement.clientWidth + 1)
  .map(table => table.innerText.slice(0, 60))"""
WIDE_SENTENCES = """() => [...document.querySelectorAll(".printed .sentence")]
  .filter(line => line.getBoundingClientRect().right > innerWidth).map(line => line.innerText.slice(0, 60))"""
# What pandas and NumPy put in place of columns, rows and the end of a cell.
ELLIPSIS = re.compile(r"^.*(?:\.\.\.(?=[\s,]|$)|^\.\. |\[\d+ rows x \d+ columns\]).*$", re.MULTILINE)


def test_each_page_fits_a_desktop_and_a_phone_without_errors_or_the_network(site, address, page):
    cut, tables = {}, 0
    for path in sorted(site.glob("*.html")):
        page.set_viewport_size({"width": 1280, "height": 900})
        page.goto(address + path.name)
        tables += page.locator("article table").count()
        found = page.evaluate(CUT_OFF)
        page.set_viewport_size({"width": 390, "height": 800})
        found += page.evaluate(WIDE_SENTENCES)
        if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
            found.append("the page is wider than a phone")
        if found:
            cut[path.name] = found
    assert (cut, page.problems) == ({}, [])
    assert tables > 50


def test_no_output_is_cut_short(site):
    outputs = [
        (path.name, output.get_text())
        for path in site.glob("*.html")
        for output in BeautifulSoup(path.read_text("utf-8"), "html.parser").select("pre.printed")
    ]
    assert outputs
    assert [(name, line) for name, text in outputs for line in ELLIPSIS.findall(text)] == []


def test_examples_show_their_output_and_can_be_copied(address, page):
    page.goto(address + "estimands.html")
    assert "std. error" in page.locator(".printed").first.inner_text()
    assert page.locator("img.drawn").first.evaluate("image => image.naturalWidth") > 300
    assert page.locator("article button.copybtn").count()


def test_the_example_table_can_be_downloaded(address, page):
    page.goto(address + "index.html")
    with page.expect_download() as download:
        page.get_by_role("link", name="cohort.csv").click()
    assert download.value.path().read_bytes() == (DOCS.parent / "examples" / "cohort.csv").read_bytes()


def test_the_page_is_dark_for_a_reader_who_prefers_that(address, page):
    brightness = {}
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        page.goto(address + "index.html")
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        brightness[scheme] = max(int(part) for part in re.findall(r"\d+", colour))
    assert brightness["dark"] < 60 and brightness["light"] > 200


def test_the_examples_pass_mypy_and_a_misspelt_argument_does_not(tmp_path):
    for path in DOCS.glob("*.md"):
        (tmp_path / f"page_{path.stem.replace('-', '_')}.py").write_text(program(path.read_text("utf-8")), "utf-8")
    (tmp_path / "misspelt.py").write_text(
        "import tmlekit as tk, tmlekit_simulations as sim\n"
        "tk.TMLE().fit({}, outcome='y', treatment='a', covariates=[], clusters='site')\n"
        "sim.read_study('study.toml').run(jobs=2)\n"
    )
    options = ["--config-file=", "--ignore-missing-imports", "--follow-imports=silent", "--allow-redefinition"]
    command = [sys.executable, "-m", "mypy", *options, *sorted(path.name for path in tmp_path.glob("*.py"))]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8").stdout
    faults = [line for line in printed.splitlines() if ": error:" in line]
    assert [line.split(": ")[0] for line in faults] == ["misspelt.py:2", "misspelt.py:3"], "\n".join(faults)
