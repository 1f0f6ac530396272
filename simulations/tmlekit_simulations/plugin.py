"""What the harness adds to tmlekit through its hooks."""

import tmlekit as tk


@tk.hookimpl
def tmlekit_scenarios() -> tk.Factories:
    return {}
