"""The rows that stand in for a dose which hardly anybody received exactly."""

from math import ceil

import numpy as np

import tmlekit as tk

GROWTH = 0.75  # below the 0.8 that gives the least squared error, so that the bias of smoothing fades beside the noise
LEAST_SHARE = 0.05  # of the window's rows, close to the dose on each side


def window_around(dose: float, received: tk.Floats) -> tk.Mask | None:
    """The n^(3/4) rows whose doses are nearest to this one, with any ties; None if it is at an edge or in a gap."""
    offsets, count = received - dose, ceil(len(received) ** GROWTH)
    distances = np.abs(offsets)
    # The slack keeps rounding from parting two doses that are equally far away.
    reach = np.partition(distances, count - 1)[count - 1] * (1 + 1e-9)
    close = offsets[distances <= reach / 2]
    if min(np.count_nonzero(close <= 0), np.count_nonzero(close >= 0)) < LEAST_SHARE * count:
        return None
    window: tk.Mask = distances <= reach
    return window
