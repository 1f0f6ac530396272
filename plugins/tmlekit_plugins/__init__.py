"""The built-in plugins, registered through an entry point like any other. Each hook imports only what it offers."""

import tmlekit as tk


def _learners() -> tk.Factories:
    from tmlekit_plugins.learners import (
        adaptive_basis,
        boosting,
        calibration,
        forest,
        gam,
        glm,
        grid,
        hal,
        lasso,
        mean,
        network,
        ridge,
        scikit,
        screening,
        wrappers,
    )

    return {
        "mean": mean.Mean,
        "glm": glm.GLM,
        "lasso": lasso.Lasso,
        "ridge": ridge.Ridge,
        "gam": gam.GAM,
        "hal": hal.HAL,
        "adaptive_basis": adaptive_basis.AdaptiveBasis,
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


@tk.hookimpl
def tmlekit_outcome_learners() -> tk.Factories:
    from tmlekit_plugins.learners import known, stack

    return {**_learners(), "super_learner": stack.OutcomeSuperLearner, "predictions": known.Predictions}


@tk.hookimpl
def tmlekit_propensity_learners() -> tk.Factories:
    from tmlekit_plugins.learners import known, stack

    return {**_learners(), "super_learner": stack.PropensitySuperLearner, "known": known.Known}


@tk.hookimpl
def tmlekit_fluctuation_links() -> tk.Factories:
    from tmlekit_plugins import links

    return {"logistic": links.Logistic, "identity": links.Identity}


@tk.hookimpl
def tmlekit_variance_estimators() -> tk.Factories:
    from tmlekit_plugins.variances import bootstrap, finite_sample, influence, robust

    return {
        "finite_sample": finite_sample.FiniteSample,
        "influence": influence.Influence,
        "robust": robust.Robust,
        "targeted_bootstrap": bootstrap.TargetedBootstrap,
        "bootstrap": bootstrap.Bootstrap,
    }


@tk.hookimpl(trylast=True)
def tmlekit_adapt_learner(candidate: object) -> object | None:
    from tmlekit_plugins.learners import scikit

    return scikit.ScikitLearn(estimator=candidate) if hasattr(candidate, "get_params") else None
