"""The contract of a layout. Its first half, which needs only the table, is in ``data/layout.py``."""

from collections.abc import Mapping
from typing import Any

from tmlekit.data.layout import TableLayout
from tmlekit.data.roles import Roles
from tmlekit.data.sample import Sample
from tmlekit.engine.models import Models
from tmlekit.estimands.plan import Plan


class Layout(TableLayout):
    """How a table's columns become steps and outcomes: a kind of outcome or of treatment, or a study's design.

    A layout is given to ``fit`` as ``outcome``, ``treatment`` or ``design``. Its fields are its options. A fit calls
    its methods in the order ``arrange``, ``prepare``, ``follow``, ``complete``, ``review`` and ``fit``. None does
    anything by default, so a subclass overrides those that it needs.
    """

    def estimator_defaults(self, chosen: Mapping[str, Any], roles: Roles) -> Mapping[str, Any]:
        """Options of ``tk.TMLE`` that suit the layout. Each applies only if the user has not set it.

        Parameters
        ----------
        chosen
            The options that the user did set, by name.
        roles
            Which column is which.
        """
        return {}

    def review(self, sample: Sample, plan: Plan) -> Plan:
        """Refuse what the layout cannot answer, or change the plan. No model has been fitted yet.

        Parameters
        ----------
        sample
            The table, as it was read.
        plan
            The means that the estimands ask for.
        """
        return plan

    def fit(self, models: Models, plan: Plan) -> Models:
        """Fit the layout's own models in one split, before the engine fits the rest with what this returns.

        For each endpoint that ``is_modelled``, it must fill in ``outcomes`` and ``endpoint_values`` of the predictions.

        Parameters
        ----------
        models
            The learners, the features and the folds.
        plan
            The means that are asked for.
        """
        return models
