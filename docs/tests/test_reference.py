"""The reference describes every public name and argument, and the search leads to them."""

import inspect

import pytest
from bs4 import BeautifulSoup

import tmlekit as tk
import tmlekit_simulations as sim

# The page's own search, without the wait for each page of results.
FIRST_RESULT = """typed => {
  document.querySelector("input[name=q]").value = typed;
  const best = Search._performSearch(...Search._parseQuery(typed)).pop();
  return best ? best[0] + best[2].replace(/#$/, "") : null;
}"""
SEARCHES = {
    "TMLE.fit": "api#tk.TMLE.fit",
    "TMLE.fit()": "api#tk.TMLE.fit",
    "tmle.fit": "api#tk.TMLE.fit",
    "read_table": "api#tk.read_table",
    "--n-jobs": "commands#",
    "--simultaneous": "commands#",
    "missing data": "gaps",
    "multiple imputation": "gaps",
    "survival": "survival",
    "competing events": "survival",
    "installation": "getting-started",
    "SuperLearner": "learners",
    "rr": "estimands",
    "risk ratio": "estimands",
    "E-value": "sensitivity",
}


@pytest.fixture(scope="module")
def entries(site):
    """Each entry's signature, by its name."""
    pages = [BeautifulSoup(path.read_text("utf-8"), "html.parser") for path in site.glob("api*.html")]
    return {signature["id"]: signature for page in pages for signature in page.select("dl.py > dt[id]")}


def described(signature):
    """The line of each argument, by its anchor."""
    links = signature.find_next_sibling("dd").select(":scope > dl.field-list a.argument")
    return {link["id"]: " ".join(link.parent.get_text().split()) for link in links}


def public_names(prefix, package):
    for name in package.__all__:
        value = getattr(package, name)
        if not inspect.ismodule(value):
            yield f"{prefix}.{name}"
        else:
            yield from public_names("testing" if value is tk.testing else f"{prefix}.{name}", value)


def test_every_public_name_has_an_entry(entries):
    assert {*public_names("tk", tk), *public_names("sim", sim)} - entries.keys() == set()


def test_every_argument_has_an_anchor_a_type_a_default_and_a_meaning(entries):
    faults, checked = [], 0
    for name, signature in entries.items():
        lines = described(signature)
        # The first name in a parameter is its own; a bare * or / has none.
        shown = [given.get_text() for part in signature.select(".sig-param") if (given := part.select_one(".n"))]
        for argument in shown:
            line = lines.get(f"{name}.{argument}", "")
            head, _, meaning = line.partition(") \N{EN DASH} ")
            has_default = head.endswith((", required", ", optional")) or ", default " in head
            if not (
                head.startswith((f"{argument} (", f"*{argument} (", f"**{argument} (")) and has_default and meaning
            ):
                faults.append(f"{name}({argument}): {line[:80]}")
            checked += 1
    assert faults == []
    assert checked > 500


def test_options_show_the_fields_own_type_default_and_text(entries):
    options, roles = described(entries["tk.TMLE"]), described(entries["tk.TMLE.fit"])
    assert options.keys() == {f"tk.TMLE.{name}" for name in tk.TMLE.model_fields}
    assert options["tk.TMLE.imputer"].startswith("imputer (str | dict | object, default 'chained')")
    assert "Fills gaps" in options["tk.TMLE.imputer"]
    assert "'weighted' | 'covariate'" in options["tk.TMLE.fluctuation"]
    assert "column name" in roles["tk.TMLE.fit.cluster"] and "default None" in roles["tk.TMLE.fit.cluster"]


def test_a_search_in_the_box_opens_the_entry(address, page):
    page.goto(address + "index.html")
    page.locator("input[name=q]").fill("TMLE.fit")
    page.keyboard.press("Enter")
    page.locator("ul.search > li > a").first.click()
    page.wait_for_url("**/api.html#tk.TMLE.fit")


def test_each_name_and_topic_comes_first_in_its_search(entries, address, page):
    page.goto(address + "search.html")
    page.wait_for_function("Search.hasIndex()")
    missed = {}
    for typed, right in SEARCHES.items():
        if not (found := page.evaluate(FIRST_RESULT, typed) or "").startswith(right):
            missed[typed] = found
    names = [name for name in entries if not name.startswith("tmlekit.")]
    for form in (names, [name.partition(".")[2] for name in names]):
        results = page.evaluate(f"all => all.map({FIRST_RESULT})", form)
        # Two packages may share a name, and then either entry is right.
        pairs = zip(form, results, strict=True)
        missed |= {typed: found for typed, found in pairs if not (found or "").endswith((f"#{typed}", f".{typed}"))}
    assert missed == {}
