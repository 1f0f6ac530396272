"""A store's file that has changed on disk never gives other figures."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import tmlekit as tk
import tmlekit_simulations as sim
from tmlekit.batches.fingerprint import Fingerprinter

KINDS = {"rows": "*/rows-*.parquet", "columns": "columns-*.parquet", "plan": "_runs/*.json"}


@pytest.fixture(scope="module")
def study():
    return sim.Study(scenarios=sim.grid("binary", effect=[1]), estimators={"aipw": "aipw"}, sizes=[80], replicates=3)


def run(study, store):
    return study.run(n_jobs=1, store=store, progress=False).replicates


def flipped(content, bit):
    changed = bytearray(content)
    changed[bit // 8] ^= 1 << bit % 8
    return bytes(changed)


@pytest.mark.parametrize("kind", ["rows", "plan"])
def test_any_flipped_bit_is_an_error_that_names_the_file(study, tmp_path, kind):
    run(study, tmp_path)
    path = next(tmp_path.glob(KINDS[kind]))
    content = path.read_bytes()
    for bit in np.random.default_rng(0).integers(8 * len(content), size=100):
        path.write_bytes(flipped(content, bit))
        with pytest.raises(tk.DataError, match=f"{path.name} is damaged"):
            sim.load(tmp_path)


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_makes_a_damaged_file_again(study, tmp_path, kind):
    expected, columns = run(study, tmp_path), list(pd.read_parquet(tmp_path))
    path = next(tmp_path.glob(KINDS[kind]))
    path.write_bytes(flipped(path.read_bytes(), 300))
    with pytest.warns(tk.TmlekitWarning, match=f"{path.name} is damaged"):
        pd.testing.assert_frame_equal(run(study, tmp_path), expected)
    pd.testing.assert_frame_equal(sim.load(tmp_path).replicates, expected)
    stored = pd.read_parquet(tmp_path)
    assert (len(stored), list(stored)) == (3, columns)


def test_format_2_opens_without_checksums(study, tmp_path):
    expected = run(study, tmp_path)
    for path in list(tmp_path.rglob("*.parquet")):
        rows = pq.read_table(path)
        older = rows.replace_schema_metadata(rows.schema.metadata | {b"tmlekit_study_format": b"2"})
        pq.write_table(older, path.with_name(path.name.partition("-sha256")[0] + ".parquet"))
        path.unlink()
    pd.testing.assert_frame_equal(study.load(tmp_path).replicates, expected)


def test_annotated_classes_have_a_fingerprint_that_reading_annotations_leaves_alone():
    class Plain:
        effect: float = 1.0

    @dataclass
    class Data:
        effect: float = 1.0

    class Named(NamedTuple):
        effect: float = 1.0

    class Settings(tk.Options):
        effect: float = 1.0

    for kind in (Plain, Data, Named, Settings):
        fingerprinter = Fingerprinter()
        before = fingerprinter.of(kind)
        assert "effect" in kind.__annotations__
        assert (fingerprinter.of(kind), fingerprinter.opaque) == (before, [])
