"""The entropy-weighted effect."""

import numpy as np

import tmlekit as tk


class EntropyEffect(tk.Options):
    """E[h (Y(a) - Y(reference))] / E[h], where h = -sum of g log g is the entropy of each row's treatment."""

    def plan(self, planner: tk.Planner) -> dict[str, tk.Formula]:
        weights = tk.OfPropensity(entropy, entropy_derivative)
        means = {level: planner.mean(tk.Static(level), weights=weights, label="entropy") for level in planner.levels}
        reference, *others = planner.levels
        return {str(level): means[level] - means[reference] for level in others}


def entropy(g: tk.Floats) -> tk.Floats:
    return np.asarray(-(g * np.log(g)).sum(axis=0))


def entropy_derivative(g: tk.Floats, change: tk.Floats) -> tk.Floats:
    # The derivative of g log g is log g + 1, and the changes sum to zero.
    return np.asarray(-(change * np.log(g)).sum(axis=0))
