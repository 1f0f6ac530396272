"""A plugin with components of several kinds. Each hook imports what it offers, so that tmlekit starts quickly."""

import tmlekit as tk


@tk.hookimpl
def tmlekit_parts() -> list[str]:
    """Each question keeps its hooks beside its code."""
    return [f"{__name__}.spread", f"{__name__}.front_door"]


def _learners() -> tk.Factories:
    from tmlekit_example.learner import ProbitGLM

    return {"probit_glm": ProbitGLM}


@tk.hookimpl
def tmlekit_outcome_learners() -> tk.Factories:
    return _learners()


@tk.hookimpl
def tmlekit_propensity_learners() -> tk.Factories:
    return _learners()


@tk.hookimpl
def tmlekit_methods() -> tk.Factories:
    from tmlekit_example.method import NormalisedAIPW

    return {"normalised_aipw": NormalisedAIPW}


@tk.hookimpl
def tmlekit_estimands() -> tk.Factories:
    from tmlekit_example.estimand import EntropyEffect

    return {"entropy": EntropyEffect}


@tk.hookimpl
def tmlekit_fluctuation_links() -> tk.Factories:
    from tmlekit_example.link import Probit

    return {"probit": Probit}


@tk.hookimpl
def tmlekit_variance_estimators() -> tk.Factories:
    from tmlekit_example.variance import GroupedJackknife

    return {"grouped_jackknife": GroupedJackknife}


@tk.hookimpl
def tmlekit_scenarios() -> tk.Factories:
    from tmlekit_example.scenario import threshold

    return {"threshold": threshold}


@tk.hookimpl
def tmlekit_commands() -> tk.Factories:
    from tmlekit_example.command import sample_size

    return {"sample-size": lambda: sample_size}
