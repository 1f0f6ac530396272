"""What the harness adds to tmlekit through its hooks. Each hook imports only what it offers."""

from __future__ import annotations

from functools import partial

import tmlekit as tk


@tk.hookimpl
def tmlekit_scenarios() -> tk.Factories:
    from tmlekit_simulations.scenarios import FACTORIES

    return FACTORIES


@tk.hookimpl
def tmlekit_matrix_parts() -> tk.Factories:
    from tmlekit_simulations.matrix import distributions, dropout, exposures, formulas
    from tmlekit_simulations.matrix.complications import COMPLICATIONS
    from tmlekit_simulations.matrix.questions import QUESTIONS
    from tmlekit_simulations.matrix.several_outcomes import scan, several_outcomes

    return (
        QUESTIONS
        | formulas.QUESTIONS
        | dropout.QUESTIONS
        | exposures.QUESTIONS
        | distributions.QUESTIONS
        | {"several_outcomes": several_outcomes, "scan": scan}
        | COMPLICATIONS
    )


@tk.hookimpl
def tmlekit_commands() -> tk.Factories:
    from tmlekit_simulations import commands

    names = ("check", "matrix", "power", "rehearse", "simulate", "summarise")
    return {name: partial(getattr, commands, name) for name in names}
