"""The page on target trials, from its long table to its risk curves, against the trial that it emulates."""

import numpy as np

from tables import ROOT, glms, python_in


def test_the_page_finds_the_true_risks_in_a_large_sample():
    code = python_in(ROOT / "docs" / "target-trial.md")
    code = code.replace("clinic(4000", "clinic(30_000").replace("tk.TMLE()", "glms()").replace("axes = ", "# ")
    page = {"glms": glms}
    exec(code, page)
    assert len(page["wide"].data) == 30_000
    for label, strategy in (("start", page["start_and_stay"]), ("never", lambda usual, *_: 0 * usual)):
        curve, truth = page["result"].curve(label), page["true_risks"](strategy)
        errors = np.sqrt(curve.std_error**2 + truth * (1 - truth) / 100_000)
        np.testing.assert_array_less(np.abs(curve.estimate - truth), 3 * errors)
