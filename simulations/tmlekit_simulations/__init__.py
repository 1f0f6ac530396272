"""Simulation studies and the double-robustness check."""

import lazy_loader

import tmlekit as _tk

# The public names are listed in __init__.pyi and load on first use, so the command line starts quickly.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    value = globals()[name] = _tk.documented(_load(name))
    return value
