"""Reduces a time to an event to the engine's one-step problem.

``risk_sets`` counts who is at risk, ``model`` fits one hazard, ``cells`` cuts time for the integrals, ``curves`` gives
each row's predicted risks and unbiased outcomes, and ``cohort`` runs them in turn.
"""
