"""Keeps a scan's finished batches, as scan-DIGEST/batch-NUMBER-*.parquet. The digest covers all that decides a row."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

import tmlekit as tk

from .blocks import Rows
from .question import Question
from .rows import NUMBERS

FORMAT_KEY, FORMAT_VERSION = b"tmlekit_scan_batch_format", 1
BATCH_KEY = b"tmlekit_scan_batch"


@dataclass(frozen=True)
class Shelf:
    """The folder of one scan in a store."""

    folder: Path

    @staticmethod
    def of(store: Path, question: Question, fingerprinter: tk.Fingerprinter) -> Shelf:
        tk.check_outputs({}, folders={"store": store})
        digest = fingerprinter.of_estimator(
            FORMAT_VERSION,
            question.estimator.replace(n_jobs=1, progress=False),
            question.options.replace(refit=0, checks=False),
            dict(question.table),
            [columns.source.content(columns.names) for columns in (question.outcomes, question.treatments)],
        )
        if fingerprinter.opaque:
            raise tk.OptionError(
                f"A store cannot tell whether the estimator has changed, since it holds a {fingerprinter.opaque[0]} "
                "object. Make that object inside the function that uses it, or leave out `store`."
            )
        return Shelf(store.expanduser() / f"scan-{digest[:16]}")

    def batches(self) -> dict[int, Rows]:
        """The finished batches, by number. A damaged file is set aside, and so its batch runs again."""
        found = {}
        for stored in map(tk.StoredFile, sorted(self.folder.glob("batch-*.parquet"))):
            with stored.setting_aside(), stored.parquet() as file:
                table = file.read(use_threads=False)
                numbers = np.column_stack([table[name].to_numpy() for name in NUMBERS])
                found[int(table.schema.metadata[BATCH_KEY])] = Rows(numbers, table["reason"].to_pylist())
        return found

    def add(self, number: int, rows: Rows) -> None:
        table = pa.table({**dict(zip(NUMBERS, rows.numbers.T, strict=True)), "reason": rows.reasons})
        metadata = {FORMAT_KEY: str(FORMAT_VERSION), BATCH_KEY: str(number)}
        tk.StoredFile.of_rows(table, self.folder, f"batch-{number:07}", metadata)
