"""Targeted maximum likelihood estimation, assembled from plugins."""

import lazy_loader

from tmlekit._base.docstrings import documented as _documented

__version__ = "0.4.0"

# The public names are listed in __init__.pyi and load on first use, so the command line starts quickly.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    value = globals()[name] = _documented(_load(name))
    return value
