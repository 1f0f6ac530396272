"""Faults in a table that flexible models would smooth over. Each check reads the table, and no fitted model."""

import tmlekit as tk
from tmlekit_plugins.checks.outcomes import CopiesOfOutcome, TimeAndStatus
from tmlekit_plugins.checks.positivity import UnsupportedRegions
from tmlekit_plugins.checks.repeats import Repeats
from tmlekit_plugins.checks.wild import DominantWeights, WildCells

CHECKS: tk.Factories = {
    "repeats": Repeats,
    "time_and_status": TimeAndStatus,
    "copies_of_outcome": CopiesOfOutcome,
    "wild_cells": WildCells,
    "dominant_weights": DominantWeights,
    "unsupported_regions": UnsupportedRegions,
}
