"""What the harness adds to tmlekit through its hooks. Each hook imports only what it offers."""

from __future__ import annotations

import tmlekit as tk


@tk.hookimpl
def tmlekit_scenarios() -> tk.Factories:
    from tmlekit_simulations.scenarios import published

    return {
        "kang_schafer": published.kang_schafer,
        "luque_fernandez": published.luque_fernandez,
        "statins": published.statins,
        "sparse_overlap": published.sparse_overlap,
    }
