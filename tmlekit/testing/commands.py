"""The promises of a command."""

import click

from tmlekit.testing.case import Subject, require


def explains_itself(subject: Subject) -> None:
    """The factory gives a click command with a line of help.

    Register a function that returns the command, such as `lambda: command`, and give the command a docstring.
    """
    command = subject.component
    require(isinstance(command, click.Command), f"it gave {command!r}")
    require(command.help and command.get_help(click.Context(command)), "it has no help")


CHECKS = (explains_itself,)
