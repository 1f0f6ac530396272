"""Errors and warnings that a user can cause."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class TmlekitError(Exception):
    """Base of every error that a user can cause and mend."""


class OptionError(TmlekitError, ValueError):
    """An option is unknown, out of range, or at odds with another."""


class DataError(TmlekitError, ValueError):
    """The table cannot support the analysis as it was asked for."""


class FileError(TmlekitError):
    """A file cannot be written, or is not a saved result that this release can open."""


class PluginError(TmlekitError):
    """A plugin failed, or broke its contract."""


class UnknownLabelError(TmlekitError, KeyError):
    """A result holds nothing under this label."""

    __str__ = Exception.__str__


class TmlekitWarning(UserWarning):
    """Base of every warning about an analysis."""

    finding: object = None
    """The ``tk.Finding`` that it was made from, if any."""


class PositivityWarning(TmlekitWarning):
    """Some rows had almost no chance of the treatment that a policy gives them."""


@contextmanager
def blaming(who: object, action: str = "", remedy: str = "") -> Iterator[None]:
    """Turn an unforeseen error in a plugin's code into one that names the plugin: by some text, or by its class."""
    try:
        yield
    except TmlekitError:
        raise
    except Exception as error:
        name = who if isinstance(who, str) else type(who).__name__
        failed = f"failed to {action}" if action else "failed"
        cause = f"{type(error).__name__}: {error}"
        raise PluginError(f"{name} {failed}: {cause}. {remedy}" if remedy else f"{name} {failed}: {cause}") from error


@contextmanager
def concerning(name: str) -> Iterator[None]:
    """Start the message of any error with the name of the analysis that it is about, if that has one.

    Parameters
    ----------
    name
        One of several analyses.
    """
    try:
        yield
    except TmlekitError as error:
        if name:
            error.args = (f"{name}: {error}",)
        raise


def did_you_mean(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the closest of the known names, or else lists them.

    Parameters
    ----------
    name
        What was given.
    known
        What could have been meant.

    Returns
    -------
    str
        The sentence.
    """
    by_text = {str(option).casefold(): option for option in known}
    if closest := difflib.get_close_matches(str(name).casefold(), by_text, n=1):
        return f"Did you mean {by_text[closest[0]]!r}?"
    return f"The choices are {listing(by_text.values(), most=20)}." if by_text else "There are none."


def listing(values: Iterable[object], most: int = 5) -> str:
    """The first few values, for a message.

    Parameters
    ----------
    values
        Any objects.
    most
        How many to show.
    """
    shown = list(values)
    return ", ".join(map(repr, shown[:most])) + (", ..." if len(shown) > most else "")
