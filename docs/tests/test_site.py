"""The manual, as a reader's browser shows it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import tmlekit as tk
import tmlekit_simulations as sim
from tmlekit import testing

DOCS = Path(__file__).parents[1]
sys.path.insert(0, str(DOCS / "hooks"))
from examples import program  # noqa: E402

CUT_OFF = """() => [...document.querySelectorAll("article table")]
  .filter(table => table.getBoundingClientRect().right > table.closest("article").getBoundingClientRect().right + 1)
  .map(table => table.innerText.slice(0, 60))"""


def test_no_page_cuts_a_table_off_or_logs_an_error_or_uses_the_network(site, address, page):
    cut, tables = {}, 0
    for path in sorted(site.glob("*.html")):
        if path.name != "404.html":
            page.goto(address + path.name)
            tables += page.locator("article table").count()
            cut |= {path.name: found} if (found := page.evaluate(CUT_OFF)) else {}
    assert (cut, page.problems) == ({}, [])
    assert tables > 100


SEARCHES = {
    "TMLE.fit": ["api.html"],
    "read_table": ["api.html", "command-line.html"],
    "--n-jobs": ["commands.html"],
    "--simultaneous": ["commands.html", "command-line.html"],
    "rr": ["estimands.html"],
    "risk ratio": ["estimands.html"],
    "competing events": ["survival.html", "survival-steps.html"],
    "multiple imputation": ["gaps.html"],
    "E-value": ["sensitivity.html"],
}


def test_a_search_finds_the_right_page_among_the_first_three(address, page):
    missed = {}
    page.set_default_timeout(120_000)  # the browser builds the index on the first search
    page.goto(address + "index.html")
    page.locator("input.md-search__input").click()
    page.get_by_text("Type to start searching").wait_for()
    for words, right in SEARCHES.items():
        for text, state in (("", "detached"), (words, "visible")):
            page.locator("input.md-search__input").fill(text)
            page.keyboard.press("End")
            page.wait_for_selector(".md-search-result__item", state=state)
        links = page.locator(".md-search-result__item > a:first-child").evaluate_all("all => all.map(a => a.pathname)")
        if not {f"/{name}" for name in right} & set(links[:3]):
            missed[words] = links[:3]
    assert missed == {}


def test_examples_show_their_output_and_can_be_copied(address, page):
    page.goto(address + "estimands.html")
    assert "std. error" in page.locator(".printed").first.inner_text()
    assert page.locator("img.drawn").first.evaluate("image => image.naturalWidth") > 300
    assert page.locator("article math").count() and page.locator("article button[data-clipboard-target]").count()


@pytest.mark.parametrize(("prefix", "package"), [("tk", tk), ("sim", sim), ("testing", testing)])
def test_every_public_name_is_in_the_reference(prefix, package):
    listed = set(re.findall(rf"\b{prefix}\.(\w+)", "".join(path.read_text("utf-8") for path in DOCS.glob("api*.md"))))
    assert set(package.__all__) - listed <= {"testing"}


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
