"""The public names that belong to a question. Its plugin exports them, and ``questions.pyi`` gives their types."""

from typing import Any

from tmlekit._base.errors import PluginError
from tmlekit.plugin.registry import get_registry


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    try:
        return get_registry().exported(name)
    except PluginError as error:
        raise AttributeError(str(error)) from None
