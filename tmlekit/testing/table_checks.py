"""The promises of a check of the table."""

import numpy as np

from tmlekit._base.arrays import Floats
from tmlekit._base.findings import Finding
from tmlekit.analysis import Analysis
from tmlekit.data.reading import read_sample
from tmlekit.data.table import Table
from tmlekit.estimands.planning import make_plan
from tmlekit.inference.checking import CheckTask, run_check
from tmlekit.testing.case import Subject, require

ROWS = 500
MARKED = 8675309


def _sound() -> dict[str, Floats]:
    x, z, luck, noise = np.random.default_rng(0).standard_normal((4, ROWS))
    a = (0.3 * x + luck > 0).astype(float)
    return {"x": x, "z": z, "a": a, "y": a + x + noise}


def _findings(subject: Subject, data: dict[str, Floats]) -> list[Finding]:
    table, analysis = Table(data), Analysis(outcome="y", treatment="a", covariates=["x", "z"])
    sample, _ = read_sample(table, analysis, ())
    task = CheckTask(table, sample, make_plan(analysis.labelled_estimands, sample, table))
    return run_check(subject.component, "under test", task)


def passes_a_sound_table(subject: Subject) -> None:
    """It gives no warning about a table without a fault, and leaves the table as it was.

    Allow for chance, and copy a column's values before you change them.
    """
    data = _sound()
    warned = [finding.text for finding in _findings(subject, data) if finding.severity == "warning"]
    require(not warned, f"it warned: {' '.join(warned)}")
    require(all(np.array_equal(data[name], fresh) for name, fresh in _sound().items()), "it wrote to the table")


def shares_no_cell(subject: Subject) -> None:
    """A finding's text quotes no cell of the table, since reports are shared.

    Wrap each cell in tk.Private, and make the finding with tk.Finding.of.
    """
    data = _sound()
    data["x"][7], data["y"][8] = MARKED, MARKED
    for finding in _findings(subject, data):
        require(str(MARKED) not in finding.text.replace(",", ""), f"it quoted a cell: {finding.text}")


CHECKS = (passes_a_sound_table, shares_no_cell)
