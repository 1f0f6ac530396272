import base64
import html
import json
import re
import shutil
import subprocess
import warnings
from dataclasses import dataclass
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import tmlekit as tk
from tables import ROLES, CellMeans, confounded, glms, saturated, t40
from tmlekit.results.report.methods import methods
from tmlekit.results.report.wording import Wording

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")

NAMES = ["<script>alert(1)</script>", "=1+1", "a$b_c$", "dose (mg/kg)"]
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@pytest.fixture
def report(tmp_path):
    def write(result, **options):
        result.report(tmp_path / "report.html", **options)
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    return write


def words(page):
    return html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", "", page, flags=re.DOTALL))


def figure_texts(page):
    images = [ElementTree.fromstring(base64.b64decode(image)) for image in re.findall(r'base64,([^"]+)', page)]
    return [text.text.strip() for image in images for text in image.iterfind(".//{*}text")]


@pytest.fixture(scope="module")
def awkward():
    data = confounded(200).assign(g=lambda d: (d.x > 0).map({True: r"$\frac$", False: "_<i>"}))
    data["a"] = data.a.map({0: "_none", 1: "$5 & <b>$"})
    names = {"w": NAMES[0], "x": NAMES[1], "y": NAMES[2], "a": NAMES[3], "g": "性別\x00"}
    roles = {"outcome": NAMES[2], "treatment": NAMES[3], "covariates": [*NAMES[:2], names["g"]], "reference": "_none"}
    return glms(propensity_bound=0.3).fit(data.rename(columns=names), **roles, estimands=dict.fromkeys(NAMES, "ate"))


@pytest.fixture(scope="module")
def awkward_page(awkward, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    awkward.report(path, include_rows=True)
    return path.read_text(encoding="utf-8")


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
def test_every_kind_of_result_has_a_report(any_result, report):
    page = report(any_result)
    text, opening = words(page), words(page[: page.index("<section")])
    assert all(warning in opening for warning in Wording(any_result).shown.warnings)
    assert any_result.fingerprint in text.replace(" ", "")
    assert not re.search(r"\bnan\b|https?:|<script", text + re.sub(r"base64,[^\"]+", "", page))
    assert page.count("<img") >= 6
    assert all(label in words(any_result._repr_html_()) for label in any_result)
    assert "<table" in any_result.diagnostics._repr_html_()


def test_the_report_leads_with_the_estimate_in_words(report):
    data = t40().assign(y=lambda d: d.y.map({0: "alive", 1: "dead"}))
    estimands = {"ate": "ate", "back": tk.Difference(tk.Static(0), tk.Static(1)), "rr": "rr", "att": "att"}
    text = words(report(saturated().fit(data, **ROLES, event="dead", estimands=estimands)))
    for sentence in (
        "With a = 1 rather than a = 0, the risk of y = dead is estimated to be 30.0 percentage points higher "
        "(95% confidence interval -4.1 to 64.1). The data are compatible with no effect.",
        "With a = 0 rather than a = 1, the risk of y = dead is estimated to be 30.0 percentage points lower",
        "2.00 times as high",
        "among rows with a=1 is estimated to be 35.0 percentage points higher",
        "modelled by CellMeans.",
        "The weights were not bounded.",
    ):
        assert sentence in text


@pytest.mark.parametrize(
    ("kind", "said", "unsaid"),
    [
        (
            "binary",
            ["Super Learner of glm and mean", "in 3 folds", "logistic link", "t distribution", "log scale"],
            ["cluster"],
        ),
        ("survey", ["weighted by weight", "25 clusters of ward", "2 splits", "t distribution", "staying observed"], []),
        ("subgroups", ["identity link", "not cross-fitted"], ["kept at least", "staying observed"]),
        ("single", ["one clever covariate", "bounded below at 0.2,"], ["automatically"]),
        ("survival", ["over 2 time steps", "1 time-varying covariate (l2)"], []),
        ("dose", ["density ratio"], ["chance of treatment"]),
    ],
)
def test_the_methods_match_what_was_run(fitted, kind, said, unsaid):
    text = methods(fitted(kind))
    assert [phrase for phrase in said + unsaid if phrase in text] == said


def test_the_methods_name_the_learners_inside_others():
    stack = {"name": "super_learner", "library": ["mean", {"name": "subset", "learner": "glm", "covariates": ["w"]}]}
    text = methods(glms(outcome_learner=stack).fit(t40(), **ROLES))
    assert "a Super Learner of mean and subset (learner: glm; covariates: w)." in text


def test_the_methods_describe_the_defaults():
    text = methods(tk.TMLE().fit(confounded(100), **ROLES))
    assert "outcome was modelled by a Super Learner of glm and lightgbm started from adaptive_basis." in text
    assert "treatment came from a Super Learner of lasso, adaptive_basis and lightgbm." in text
    assert "and an allowance for the models' errors, and Satterthwaite" in text


def test_the_methods_tell_known_chances_from_modelled_ones():
    known = {"name": "known", "propensity": 0.5, "otherwise": {"name": "glm", "interactions": "treatment"}}
    text = methods(
        glms(propensity_learner=known).fit(t40().assign(y=lambda data: data.y.mask(data.index % 7 == 0)), **ROLES)
    )
    assert "The chance of treatment came from known values." in text
    assert "staying observed came from glm (interactions: treatment)." in text


def test_default_options_of_a_link_and_a_variance_are_recorded(tmp_path):
    def own_link(floor=0.5, helper=np.log):
        return tk.resolve("link", "identity")

    class Hooks:
        @tk.hookimpl
        def tmlekit_fluctuation_links(self):
            return {"logistic": own_link}

    tk.register(Hooks, "mine")
    try:
        result = glms(link="mine:logistic", variance="targeted_bootstrap").fit(t40(), **ROLES)
        result.save(tmp_path / "saved.tmle")
        for found in (result, tk.load(tmp_path / "saved.tmle").retarget()):
            assert found.settings["link"] == {"name": "mine:logistic", "floor": 0.5}
            assert found.settings["variance"] == {"name": "targeted_bootstrap", "draws": 500, "interval": "wald"}
            assert "link (floor 0.5)" in methods(found)
            assert "(draws 500, interval wald)" in methods(found)
    finally:
        tk.unregister("mine")


def test_names_stay_text(awkward, awkward_page):
    for page in (awkward_page, awkward._repr_html_(), awkward.sensitivity._repr_html_()):
        assert not re.search("<script|<b>|<i>", page)
        assert all(name in words(page) for name in NAMES)
    drawn = figure_texts(awkward_page)
    assert {*NAMES, "Predicted a$b_c$", "dose (mg/kg) = $5 & <b>$", "mean[dose (mg/kg) = _none]"} <= set(drawn)


def test_blocks_escape_whatever_is_not_a_block():
    frame = pd.DataFrame({"<b>": ["<b>", None], "n": [1234567, 2]}, pd.Index([0.123456, 1], name="<b>"))
    figure = tk.html_figure(lambda ax: ax.set_title(tk.plot_label("$<b>$")), '"<b>')
    page = tk.html_page("<b>", "<b>", tk.html_section("<b>", tk.html_row(tk.html_table(frame, "<b>"), figure)))
    assert "<b>" not in page
    assert "0.1235<b>1,234,567" in words(page)
    assert "$<b>$" in figure_texts(page)


def test_single_rows_appear_only_when_asked_for(report):
    @dataclass
    class Knowing(CellMeans):
        known: list

    data = confounded(200).round().assign(town=["Smallville"] + ["north", "south"] * 99 + ["north"])
    data.loc[123, "y"] = 9
    result = glms(outcome_learner=Knowing([0.271828])).fit(data, **ROLES | {"covariates": ["w", "town"]})
    row = result.diagnostics.influential().index[0]
    private, full = report(result), report(result, include_rows=True)
    for trace in (f"row {row}", "Smallville"):
        assert trace in " ".join(figure_texts(full))
        assert trace not in " ".join([words(private), *figure_texts(private)])
    assert "271828" not in private


def test_the_report_does_not_grow_with_the_rows(report):
    small, large = (len(report(glms().fit(confounded(n), **ROLES))) for n in (500, 20_000))
    assert large < 1.2 * small


def test_a_loaded_result_gives_the_same_report(fitted, report, tmp_path):
    fitted("binary").save(tmp_path / "result.tmle")
    assert report(tk.load(tmp_path / "result.tmle")) == report(fitted("binary"))


def test_a_folder_is_not_a_file(fitted, tmp_path):
    with pytest.raises(tk.FileError, match="folder"):
        fitted("bare").report(tmp_path)


PROBE = """<script>onload = () => {
document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(
  ({contentDocument: page, contentWindow: view}) => {
    page.querySelectorAll("details").forEach(part => part.open = true);
    return {width: page.documentElement.clientWidth, needed: page.documentElement.scrollWidth,
      images: [...page.images].map(image => image.naturalWidth && image.width), scripts: page.scripts.length,
      requests: view.performance.getEntriesByType("resource").length, title: page.querySelector("h1").innerText};
  }))}</script>"""


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_the_report_fits_a_phone_and_a_desktop(awkward_page, tmp_path):
    frames = [f'<iframe width="{width}" srcdoc="{html.escape(awkward_page)}"></iframe>' for width in (360, 1280)]
    (tmp_path / "frames.html").write_text('<meta charset="utf-8">' + "".join(frames) + PROBE, encoding="utf-8")
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    flags = ["--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={tmp_path / 'profile'}", *offline]
    command = [CHROMIUM, *flags, "--dump-dom", (tmp_path / "frames.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    phone, desktop = json.loads(words(shown))
    assert phone["width"] <= 360 < desktop["width"]
    for view in (phone, desktop):
        assert view["needed"] <= view["width"]
        assert len(view["images"]) == awkward_page.count("<img")
        assert all(300 < width <= view["width"] for width in view["images"])
        assert (view["scripts"], view["requests"], view["title"]) == (0, 0, "Effect of dose (mg/kg) on a$b_c$")


def test_the_default_estimators_report_lays_out_without_warnings(tmp_path):
    with warnings.catch_warnings(action="error"):
        tk.TMLE().fit(confounded(300), outcome="y", treatment="a", covariates=["w", "x"]).report(
            tmp_path / "report.html"
        )
