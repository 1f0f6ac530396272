"""The hooks that plugins implement.

Most return ``{name: factory}``. A factory is called with the user's options as keyword arguments.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pluggy

hookspec = pluggy.HookspecMarker("tmlekit")
hookimpl = pluggy.HookimplMarker("tmlekit")

Factories = Mapping[str, Callable[..., Any]]


@hookspec
def tmlekit_outcome_learners() -> Factories | None:
    """Factories of a ``Learner`` for the outcome regressions."""


@hookspec
def tmlekit_propensity_learners() -> Factories | None:
    """Factories of a ``Learner`` for treatment and for staying observed."""


@hookspec
def tmlekit_imputers() -> Factories | None:
    """Factories of an ``Imputer``, which fills the gaps of covariates."""


@hookspec
def tmlekit_methods() -> Factories | None:
    """Factories of a ``Method``, which turns fitted models into estimates."""


@hookspec
def tmlekit_estimands() -> Factories | None:
    """Factories of an ``Estimand`` or a ``Policy``."""


@hookspec
def tmlekit_layouts() -> Factories | None:
    """Factories of a ``Layout``: a kind of outcome or of treatment, or a study's design."""


@hookspec
def tmlekit_fluctuation_links() -> Factories | None:
    """Factories of a ``Link``."""


@hookspec
def tmlekit_variance_estimators() -> Factories | None:
    """Factories of a ``VarianceEstimator``."""


@hookspec
def tmlekit_checks() -> Factories | None:
    """Factories of a ``Check`` of the table. They take no options, since ``fit`` runs them all."""


@hookspec
def tmlekit_scenarios() -> Factories | None:
    """Factories of a simulation scenario."""


@hookspec
def tmlekit_matrix_parts() -> Factories | None:
    """Factories of a question or a complication, for the matrix of combinations."""


@hookspec
def tmlekit_commands() -> Factories | None:
    """Factories of a ``click.Command``, which joins the ``tmlekit`` program."""


@hookspec
def tmlekit_kind_of_outcome(name: Any, dtype: Any) -> Iterable[Any] | None:
    """A ``Layout`` for an outcome that was given as a bare column, if its type says that it is of the plugin's kind."""


@hookspec
def tmlekit_findings(result: Any) -> Iterable[Any] | None:
    """Each ``Finding`` that the plugin has about a result. It is called for every result, so it must be quick."""


@hookspec
def tmlekit_sections(result: Any) -> Iterable[Any] | None:
    """Each ``Section`` that the plugin adds to a result's summary and report. It is called when one is first shown."""


@hookspec
def tmlekit_forms() -> Iterable[Any] | None:
    """Each ``Flag`` and ``ShortForm`` that the plugin adds to the command line and to analysis files."""


@hookspec
def tmlekit_answer(prepared: Any) -> Iterable[Any] | None:
    """An ``Answer``, in place of ``prepared.fit()``, if the plugin's own flags ask for more than a result."""


@hookspec
def tmlekit_json(finished: Any) -> Mapping[str, Any] | None:
    """The keys that the plugin adds to the command line's JSON. A table joins any that has the same key."""


@hookspec
def tmlekit_joint_sections(result: Any) -> Iterable[Any] | None:
    """Each ``Section`` that the plugin adds to a ``JointResult``, about its analyses taken together."""


@hookspec
def tmlekit_exports() -> Factories | None:
    """The classes and functions behind those of tmlekit's own names that belong to a question."""


@hookspec
def tmlekit_near_misses() -> Mapping[str, str] | None:
    """By each word that people may try for one of the plugin's estimands or layouts, a sentence on what to write."""


@hookspec
def tmlekit_parts() -> Iterable[str] | None:
    """The names of further modules of the same package, each to be loaded as a plugin of its own."""


@hookspec(firstresult=True)
def tmlekit_adapt_learner(candidate: object) -> object | None:
    """Wrap another library's model as a ``Learner``, or return None if it is not that library's."""
