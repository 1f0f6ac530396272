"""What the harness adds to tmlekit through its hooks. Each hook imports only what it offers."""

from __future__ import annotations

import tmlekit as tk


@tk.hookimpl
def tmlekit_scenarios() -> tk.Factories:
    from tmlekit_simulations.scenarios import FACTORIES

    return FACTORIES


@tk.hookimpl
def tmlekit_commands() -> tk.Factories:
    from tmlekit_simulations import commands

    return {
        "check": lambda: commands.check,
        "simulate": lambda: commands.simulate,
        "summarise": lambda: commands.summarise,
    }
