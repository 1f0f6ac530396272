"""One equation for each outcome, solved together. A fluctuation and a saddlepoint both tilt chances on the logit."""

import numpy as np

import tmlekit as tk

TOLERANCE = 1e-8  # of the gap, relative to the slope; the step that follows squares it
MOST_ITERATIONS = 100
LARGEST_EXPONENT = 300.0


def chances_at(odds: tk.Floats, shifts: tk.Floats) -> tk.Floats:
    """expit(log(odds) + shifts)."""
    tilted: tk.Floats = odds * np.exp(shifts.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT))
    tilted /= 1 + tilted
    return tilted


def solve(odds: tk.Floats, direction: tk.Floats, weights: tk.Floats, totals: tk.Floats) -> tk.Floats:
    """For each line, the t at which sum(weights x expit(log(odds) + t direction)) is its total.

    The arrays broadcast to the shape (lines, rows), and weights x direction is never negative. These are Newton's steps
    inside a bracket. A root at infinity is approached until the gap is nothing beside the first slope.
    """
    roots, going = np.zeros(len(totals)), np.arange(len(totals))
    t, low, high = np.zeros(len(totals)), np.full(len(totals), -np.inf), np.full(len(totals), np.inf)
    enough = None
    for _ in range(MOST_ITERATIONS):
        chances = chances_at(odds, t[:, None] * direction)
        weighted = weights * chances
        gap, slope = totals - weighted.sum(axis=1), np.vecdot(weighted, (1 - chances) * direction).clip(1e-300)
        enough = TOLERANCE * slope if enough is None else enough
        low, high = np.where(gap > 0, t, low), np.where(gap < 0, t, high)
        longest = np.abs(t) + 2
        proposal = t + gap.clip(-longest * slope, longest * slope) / slope
        middle = np.where(np.isfinite(low), low, t) / 2 + np.where(np.isfinite(high), high, t) / 2
        roots[going] = t = np.where((low <= proposal) & (proposal <= high), proposal, middle)
        if not (left := np.abs(gap) > enough).any():
            break
        if not left.all():
            going, t, low, high, totals, enough = (part[left] for part in (going, t, low, high, totals, enough))
            odds, direction, weights = (part if len(part) == 1 else part[left] for part in (odds, direction, weights))
    return roots
