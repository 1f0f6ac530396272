"""Faults in a table that flexible models would smooth over. Each check reads the table, and no fitted model."""

import tmlekit as tk


@tk.hookimpl
def tmlekit_checks() -> tk.Factories:
    from .outcomes import CopiesOfOutcome, TimeAndStatus
    from .positivity import UnsupportedRegions
    from .repeats import Repeats
    from .wild import DominantWeights, WildCells

    return {
        "repeats": Repeats,
        "time_and_status": TimeAndStatus,
        "copies_of_outcome": CopiesOfOutcome,
        "wild_cells": WildCells,
        "dominant_weights": DominantWeights,
        "unsupported_regions": UnsupportedRegions,
    }
