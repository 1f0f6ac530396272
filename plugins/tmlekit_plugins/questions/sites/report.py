"""What a result says of its sites."""

import numpy as np

import tmlekit as tk

from . import NAME


def section(sample: tk.Sample) -> tk.Section:
    """How the covariates with many levels were adjusted for."""
    parts: list[str | tk.Private] = [
        f"We adjusted for {tk.in_words(sample.summarised)} through each level's share treated, size and case mix."
    ]
    if sample.lost:
        parts.append(" The models also saw how many of each arm it lost.")
    if sample.clusters is not None and sample.roles.cluster is None:
        parts.append(" The rows of each small level were one cluster in the folds and the variance.")
    if alone := int(np.count_nonzero(sample.details[NAME]["factors"] == 0)):
        parts += [
            " For ",
            tk.Private.count(alone),
            " rows, all of their level who were observed had the same treatment, so the effect in the remaining levels "
            "is assumed to hold for them too.",
        ]
    note = tk.Finding.of("sites", *parts, severity="note")
    return tk.Section("Sites", [note], methods=[note])
