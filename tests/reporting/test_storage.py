import json
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tmlekit as tk
from tables import ROLES, confounded, glms, t40
from tmlekit.results.storage.archive import VERSION

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")

SAVED = Path(__file__).parent / "saved"
TABLES = ["targeting", "predictions", "influence", "learners", "weights", "balance", "overlap_profile", "calibration"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "result.tmle"


def reloaded(result, path):
    result.save(path)
    return tk.load(path)


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    index = json.loads(members["result.json"])
    change(index)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"result.json": json.dumps(index)}).items():
            archive.writestr(name, content)


def test_a_loaded_result_is_the_one_saved(any_result, path):
    loaded = reloaded(reloaded(any_result, path), path)
    assert repr(loaded) == repr(any_result)
    for name in ("settings", "warnings", "plugins", "fingerprint", "untargeted"):
        assert getattr(loaded, name) == getattr(any_result, name)
    pd.testing.assert_frame_equal(loaded.to_frame(means=True), any_result.to_frame(means=True), check_exact=True)
    pd.testing.assert_frame_equal(loaded.sensitivity.to_frame(), any_result.sensitivity.to_frame())
    for name in TABLES:
        tables = (getattr(result.diagnostics, name) for result in (loaded, any_result))
        pd.testing.assert_frame_equal(*tables, check_dtype=False)


@pytest.mark.parametrize("kind", ["survey", "arms", "single", "dose", "survival"])
def test_a_loaded_result_retargets(fitted, kind, path):
    changes = {"link": "identity", "fluctuation": "covariate", "propensity_bound": 0.25}
    frames = (
        result.retarget(**changes).to_frame(means=True) for result in (reloaded(fitted(kind), path), fitted(kind))
    )
    pd.testing.assert_frame_equal(*frames, check_exact=True)


def test_what_a_saved_file_cannot_hold_is_refused(fitted, path):
    with pytest.raises(tk.OptionError, match=r"code of a tk\.Function"):
        reloaded(fitted("objects"), path).retarget(link="identity")
    loaded = reloaded(fitted("binary"), path)
    pd.testing.assert_frame_equal(loaded.retarget(link="identity").diagnostics.balance, loaded.diagnostics.balance)
    with pytest.raises(tk.DataError, match="holds no covariates"):
        _ = reloaded(loaded.retarget(propensity_bound=0.3), path).diagnostics.balance


def test_the_stored_estimates_are_shown_not_worked_out_again(fitted, path, monkeypatch):
    result = fitted("binary")
    result.save(path)
    monkeypatch.delattr(tk.Targeting, "target")
    assert tk.load(path)["ate"] == result["ate"]


def test_a_result_opens_when_its_plugin_is_gone(path, tmp_path):
    class Cube(tk.Options):
        bounded: bool = False

        def forward(self, mean, bounds):
            return np.cbrt(mean)

        def inverse(self, linear, bounds):
            return linear**3

    class Plugin:
        @tk.hookimpl
        def tmlekit_fluctuation_links(self):
            return {"cube": Cube}

    tk.register(Plugin, "mine")
    try:
        result = glms(link="cube").fit(confounded(100, binary=True), **ROLES)
        result.save(path)
        printed = repr(result)
    finally:
        tk.unregister("mine")
    loaded = tk.load(path)
    assert repr(loaded) == printed
    assert loaded.retarget(link="identity")["ate"] == result.retarget(link="identity")["ate"]
    loaded.report(tmp_path / "report.html")
    assert "No link is named &#39;cube&#39;" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_unusual_names_and_levels_are_saved(path):
    data = t40().set_axis([0, 1, pd.Timestamp("2020")], axis=1)
    data[1] = pd.cut(data[1], [-1, 0, 1])
    result = glms().fit(data, outcome=data.columns[2], treatment=1, covariates=[0])
    assert repr(reloaded(result, path)) == repr(result)


@pytest.mark.parametrize("version", range(1, VERSION + 1))
@pytest.mark.parametrize("kind", ["point", "survival"])
def test_every_version_still_opens(version, kind, tmp_path):
    """The files are never written again: a failure here means that a reader must be mended."""
    loaded = tk.load(SAVED / f"{kind}-{version}.tmle")
    if kind == "point":  # t40, five times over in clusters, with weight 3 where w = 1
        assert (loaded["ate"].estimate, loaded["ate"].std_error) == pytest.approx((0.35, 0.194296), abs=1e-6)
    again = loaded.retarget()
    pd.testing.assert_frame_equal(again.to_frame(means=True)[["estimate"]], loaded.to_frame(means=True)[["estimate"]])
    loaded.report(tmp_path / "report.html")
    assert "Love plot" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.needs("time_to_event")
def test_the_layout_changes_only_with_its_version(fitted, path):
    def keys(value, at=""):
        if isinstance(value, list):
            return {key for item in value for key in keys(item, at)}
        if not isinstance(value, dict) or at.endswith(("settings", "plugins", "versions", "candidates", "parts")):
            return set()
        return {
            key
            for name, item in value.items()
            if name[0] != "$"
            for key in {f"{at}.{name}", *keys(item, f"{at}.{name}")}
        }

    fitted("survival").save(path)
    now, kept = (
        json.loads(zipfile.Path(file, "result.json").read_text()) for file in (path, SAVED / f"survival-{VERSION}.tmle")
    )
    assert keys(now) == keys(kept)


def test_a_truncated_file_is_refused(path):
    whole = (SAVED / "point-1.tmle").read_bytes()
    for size in (0, 1, 100, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(tk.FileError, match="incomplete or damaged"):
            tk.load(path)


def test_a_changed_byte_never_changes_the_result(path):
    whole, expected, refused = (SAVED / "point-1.tmle").read_bytes(), repr(tk.load(SAVED / "point-1.tmle")), 0
    for position in range(3, len(whole), len(whole) // 60):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 0x55]) + whole[position + 1 :])
        try:
            assert repr(tk.load(path)) == expected
        except tk.FileError:
            refused += 1
    assert refused > 20


def test_a_foreign_file_is_refused(path):
    def arrays():
        with path.open("wb") as file:
            np.savez(file, x=[1])

    for write in (lambda: t40().to_csv(path), lambda: path.write_bytes(pickle.dumps({})), arrays):
        write()
        with pytest.raises(tk.FileError, match="not a saved tmlekit result"):
            tk.load(path)
    with pytest.raises(tk.FileError, match="Cannot read"):
        tk.load(path.with_name("absent"))


def test_a_newer_or_gutted_file_is_refused(fitted, path):
    fitted("bare").save(path)
    rewrite(path, lambda index: index["result"].pop("models"))
    with pytest.raises(tk.FileError, match="damaged"):
        tk.load(path)
    rewrite(path, lambda index: index.update(version=VERSION + 1, written_by="9.0"))
    with pytest.raises(tk.FileError, match=r"from tmlekit 9\.0.*Upgrade"):
        tk.load(path)


@pytest.mark.parametrize(
    ("fault", "raised"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "No space"), tk.FileError)]
)
def test_an_interrupted_save_leaves_the_earlier_file(fitted, path, monkeypatch, fault, raised):
    def fail(*arguments, **options):
        raise fault

    path.write_bytes(b"earlier")
    monkeypatch.setattr(np, "save", fail)
    with pytest.raises(raised):
        fitted("binary").save(path)
    assert path.read_bytes() == b"earlier"
    assert list(path.parent.iterdir()) == [path]


def test_a_process_that_dies_while_saving_leaves_the_earlier_file(path):
    path.write_bytes(b"earlier")
    code = "import os, sys, numpy, tmlekit; numpy.save = lambda *a, **k: os._exit(7); "
    code += "tmlekit.load(sys.argv[1]).save(sys.argv[2])"
    assert subprocess.run([sys.executable, "-c", code, SAVED / "point-1.tmle", path]).returncode == 7
    assert path.read_bytes() == b"earlier"


def test_the_fingerprint_follows_the_data_used():
    def fingerprint(data, **options):
        result = glms(**options).fit(data, **ROLES)
        assert "fingerprint" not in vars(result)
        return result.fingerprint

    data = t40()
    assert fingerprint(data) == fingerprint(data.astype(float).assign(unused=1), folds=2)
    changed = {fingerprint(data.assign(**{name: data[name].mask(data.index == 0, 1 - data[name])})) for name in data}
    assert len(changed | {fingerprint(data)}) == 4
