"""Errors and warnings, in the terms of the command line."""

import shlex
import sys
from collections.abc import Container

from mrgraph.errors import (
    CommandLineOnly,
    Message,
    MrgraphError,
    Option,
    PythonOnly,
    TaskError,
    message_of,
)


def say(message: str) -> None:
    print(f"mrgraph: {message}", file=sys.stderr, flush=True)


def describe(error: BaseException, options: Container[str]) -> str:
    """Returns an error's text for a command that has the named options.

    Bad input needs no traceback, so a run that it failed is described by the cause alone.
    """
    if isinstance(error, TaskError) and isinstance(error.__cause__, MrgraphError | OSError):
        error = error.__cause__
    text = _render(message_of(error), options)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {text}" if error.filename else f"[Errno {error.errno}] {text}"
    return text


def _render(part: str | Option | PythonOnly | CommandLineOnly, options: Container[str]) -> str:
    """Returns the command line's text for a message. An option that it lacks stays a keyword."""
    match part:
        case Message(parts=parts):
            return "".join(_render(inner, options) for inner in parts)
        case Option(name=name) if name in options:
            return _flag(part)
        case CommandLineOnly(message=message):
            return _render(message, options)
        case PythonOnly():
            return ""
    return str(part)


def _flag(option: Option) -> str:
    """Returns an option as it is typed in a shell, such as `--skip-rows 1` or `--no-header`."""
    name, value = option.name.replace("_", "-"), option.value
    if value is False:
        return f"--no-{name}"
    if value is True or value is ...:
        return f"--{name}"
    # Text keeps its Python escapes, so that a tab is shown as \t.
    word = repr(value)[1:-1] if isinstance(value, str) else str(value)
    return f"--{name} {shlex.quote(word)}"
