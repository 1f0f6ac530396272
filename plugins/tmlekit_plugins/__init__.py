"""The built-in plugins, registered through an entry point like any other. Each hook imports only what it offers."""

from pkgutil import iter_modules

import tmlekit as tk


@tk.hookimpl
def tmlekit_outcome_learners() -> tk.Factories:
    from tmlekit_plugins.learners import catalogue

    return catalogue.OUTCOME_LEARNERS


@tk.hookimpl
def tmlekit_propensity_learners() -> tk.Factories:
    from tmlekit_plugins.learners import catalogue

    return catalogue.PROPENSITY_LEARNERS


@tk.hookimpl
def tmlekit_imputers() -> tk.Factories:
    from tmlekit_plugins.imputers.chained.imputer import Chained
    from tmlekit_plugins.imputers.indicator import Indicator

    return {"chained": Chained, "indicator": Indicator}


@tk.hookimpl
def tmlekit_methods() -> tk.Factories:
    from tmlekit_plugins.methods import classical, collaborative, doubly_robust_inference, tmle

    return {
        "tmle": tmle.Targeted,
        "aipw": classical.AIPW,
        "ipw": classical.IPW,
        "g_computation": classical.GComputation,
        "collaborative": collaborative.Collaborative,
        "dr_tmle": doubly_robust_inference.DoublyRobustInference,
    }


@tk.hookimpl
def tmlekit_estimands() -> tk.Factories:
    from tmlekit_plugins import estimands

    return estimands.ESTIMANDS


@tk.hookimpl
def tmlekit_fluctuation_links() -> tk.Factories:
    from tmlekit_plugins import links

    return {"logistic": links.Logistic, "identity": links.Identity, "log": links.Log}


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


@tk.hookimpl
def tmlekit_parts() -> list[str]:
    """Each folder under ``questions`` is a plugin of its own, and nothing else names it."""
    from tmlekit_plugins import questions

    return [found.name for found in iter_modules(questions.__path__, f"{questions.__name__}.")]


@tk.hookimpl(trylast=True)
def tmlekit_adapt_learner(candidate: object) -> object | None:
    from tmlekit_plugins.learners import scikit

    return scikit.ScikitLearn(estimator=candidate) if hasattr(candidate, "get_params") else None
