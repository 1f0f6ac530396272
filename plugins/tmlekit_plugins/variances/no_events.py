"""What a mean's variance lacks when everybody who follows its policy has the same outcome, at one of its bounds."""

import numpy as np

import tmlekit as tk


def variances_without_events(task: tk.VarianceTask) -> tk.Floats:
    """For each mean, the variance that takes a 95% interval to the rule of three; 0 if its outcomes vary.

    No events among m rows is not certainty: the risk may be up to 3 / m, or anything if m is 3 or less.
    """
    variances = np.zeros(len(task.tracks))
    for index, track in enumerate(task.tracks):
        low, high = track.outcome.bounds
        if track.outcome.bounds_are_known and track.basis is None and track.common_outcome in (low, high):
            effective = tk.effective_size(track.last_followers[1])
            variances[index] = (high - low) ** 2 * rule_of_three(effective)
    return variances


def rule_of_three(effective_size: float | tk.Floats) -> tk.Floats:
    return np.asarray((3 / np.maximum(effective_size, 3) / 1.96) ** 2)


def covariance_without_events(task: tk.VarianceTask) -> tk.Floats:
    """What those variances add to the covariance of the estimates."""
    return (task.gradient * variances_without_events(task)) @ task.gradient.T
