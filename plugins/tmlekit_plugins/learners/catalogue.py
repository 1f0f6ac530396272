"""The built-in learners, by name."""

import tmlekit as tk
from tmlekit_plugins.learners import (
    boosting,
    calibration,
    effect_stack,
    forest,
    gam,
    glm,
    grid,
    hal,
    known,
    lasso,
    mean,
    network,
    ridge,
    scikit,
    screening,
    stack,
    wrappers,
)
from tmlekit_plugins.learners.adaptive_basis.learner import AdaptiveBasis
from tmlekit_plugins.learners.balancing.learner import Balancing

EITHER_MODEL: tk.Factories = {
    "mean": mean.Mean,
    "glm": glm.GLM,
    "lasso": lasso.Lasso,
    "ridge": ridge.Ridge,
    "gam": gam.GAM,
    "hal": hal.HAL,
    "adaptive_basis": AdaptiveBasis,
    "lightgbm": boosting.LightGBM,
    "random_forest": forest.RandomForest,
    "neural_network": network.NeuralNetwork,
    "sklearn": scikit.ScikitLearn,
    "subset": wrappers.Subset,
    "by_step": wrappers.ByStep,
    "by_arm": wrappers.ByArm,
    "screen": screening.Screen,
    "calibrated": calibration.Calibrated,
    "grid": grid.Grid,
}
OUTCOME_LEARNERS: tk.Factories = {
    **EITHER_MODEL,
    "super_learner": stack.OutcomeSuperLearner,
    "effect_stack": effect_stack.EffectStack,
    "predictions": known.Predictions,
}
PROPENSITY_LEARNERS: tk.Factories = {
    **EITHER_MODEL,
    "super_learner": stack.PropensitySuperLearner,
    "known": known.Known,
    "balancing": Balancing,
}
