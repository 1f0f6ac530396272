"""The built-in plugins, registered through an entry point like any other. Each hook imports only what it offers."""

import tmlekit as tk


def _learners() -> tk.Factories:
    from tmlekit_plugins.learners import adaptive_basis, boosting, glm, lasso, mean, scikit, stack, wrappers

    return {
        "mean": mean.Mean,
        "glm": glm.GLM,
        "lasso": lasso.Lasso,
        "adaptive_basis": adaptive_basis.AdaptiveBasis,
        "lightgbm": boosting.LightGBM,
        "super_learner": stack.SuperLearner,
        "sklearn": scikit.ScikitLearn,
        "subset": wrappers.Subset,
        "by_step": wrappers.ByStep,
    }


@tk.hookimpl
def tmlekit_outcome_learners() -> tk.Factories:
    return _learners()


@tk.hookimpl
def tmlekit_propensity_learners() -> tk.Factories:
    return _learners()


@tk.hookimpl
def tmlekit_fluctuation_links() -> tk.Factories:
    from tmlekit_plugins import links

    return {"logistic": links.Logistic, "identity": links.Identity}


@tk.hookimpl
def tmlekit_variance_estimators() -> tk.Factories:
    from tmlekit_plugins.variances import influence

    return {"influence": influence.Influence}


@tk.hookimpl(trylast=True)
def tmlekit_adapt_learner(candidate: object) -> object | None:
    from tmlekit_plugins.learners import scikit

    return scikit.ScikitLearn(estimator=candidate) if hasattr(candidate, "get_params") else None
