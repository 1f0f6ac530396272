"""What a result says of dropout."""

import numpy as np

import tmlekit as tk

from . import NAME


def section(sample: tk.Sample) -> tk.Section:
    """Who dropped out before each visit, and what is assumed of them."""
    visits, levels = sample.details[NAME]["visits"], sample.treatment.levels
    arms = np.zeros(sample.size, dtype=np.intp) if levels is None else np.asarray(sample.received[0]).astype(np.intp)
    names = ["all"] if levels is None else [f"{sample.roles.treatments[0]} = {level}" for level in levels]
    lines = [
        [visit, *np.bincount(arms[step.rows[~step.observed]], minlength=len(names)).tolist()]
        for visit, step in zip(visits, sample.steps, strict=True)
    ]
    notes = [
        f"Dropout is taken to be at random, given the treatment, the covariates and the outcomes so far "
        f"({tk.in_words(visits[:-1])}): those who left would have gone on like those with the same history who stayed."
    ]
    table = tk.SectionTable(["first visit missed for good", *names], lines, "Those who dropped out.", counts=names)
    return tk.Section("Dropout", [*notes, table], methods=notes)
