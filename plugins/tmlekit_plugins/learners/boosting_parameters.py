"""Which of LightGBM's parameters a user may set. LightGBM itself ignores those that it does not know or need."""

from typing import Any

import tmlekit as tk

# These change the trees by themselves.
USABLE = (
    *("learning_rate", "num_leaves", "min_data_in_leaf", "max_depth", "min_sum_hessian_in_leaf", "min_gain_to_split"),
    *("lambda_l1", "lambda_l2", "max_delta_step", "path_smooth", "extra_trees"),
    *("bagging_fraction", "feature_fraction", "feature_fraction_bynode"),
    *("monotone_constraints", "interaction_constraints", "feature_contri"),
    *("max_bin", "min_data_in_bin", "seed", "num_threads", "verbosity"),
)
# These do so only beside another.
NEEDS = {
    "bagging_freq": "bagging_fraction",
    "bagging_seed": "bagging_fraction",
    "feature_fraction_seed": "feature_fraction",
    "extra_seed": "extra_trees",
    "monotone_constraints_method": "monotone_constraints",
    "monotone_penalty": "monotone_constraints",
}
REASONS = {
    "num_iterations": "Held-out risk chooses the number of rounds; limit it with `max_rounds`.",
    "early_stopping_round": "Use `patience`.",
    "objective": "A learner must estimate the mean, so the target's kind sets the loss.",
    "metric": "A learner must estimate the mean, so the target's kind sets the loss.",
}


def under_main_names(parameters: dict[str, Any]) -> dict[str, Any]:
    """The parameters without their aliases, which would lose to our own defaults. Any that cannot act is refused."""
    from lightgbm.basic import _ConfigAliases

    main_names = {alias: name for name in (*USABLE, *NEEDS, *REASONS) for alias in _ConfigAliases.get(name)}
    renamed: dict[str, Any] = {}
    for given, value in parameters.items():
        name = main_names.get(given)
        if name is None:
            raise tk.OptionError(
                f"lightgbm does not take the parameter {given!r}. {tk.did_you_mean(given, main_names)} "
                "For LightGBM's other modes, pass an LGBMRegressor or LGBMClassifier as the learner."
            )
        if name in REASONS:
            raise tk.OptionError(f"lightgbm does not take the parameter {given!r}. {REASONS[name]}")
        if name in renamed or value is None:
            raise tk.OptionError(f"Give lightgbm's parameter {given!r} one value, under one of its names.")
        renamed[name] = value
    for name, needed in NEEDS.items():
        if name in renamed and not renamed.get(needed):
            raise tk.OptionError(f"lightgbm's parameter {name!r} has no effect without {needed!r}. Set both.")
    if "bagging_fraction" in renamed and not renamed.setdefault("bagging_freq", 1):
        raise tk.OptionError("lightgbm's parameter 'bagging_fraction' has no effect if 'bagging_freq' is 0.")
    return renamed
