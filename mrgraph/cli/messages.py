"""Prints the command's errors and warnings, with options spelled as command-line flags."""

import contextlib
import shlex
import sys
import warnings
from collections.abc import Container, Iterator

from mrgraph.errors import (
    CommandLineOnly,
    Message,
    MrgraphError,
    Option,
    PythonOnly,
    TaskError,
    message_of,
)


def print_notice(message: str) -> None:
    """Prints a message to standard error, after the program's name."""
    print(f"mrgraph: {message}\n", end="", file=sys.stderr, flush=True)


@contextlib.contextmanager
def warnings_as_notices(options: Container[str]) -> Iterator[None]:
    """Prints each distinct warning once, as a notice of a command that has the named options."""
    shown: set[str] = set()

    def show(message: Warning | str, *place: object, **more: object) -> None:
        text = message if isinstance(message, str) else describe(message, options)
        if text not in shown:
            shown.add(text)
            print_notice(f"warning: {text}")

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield


def describe(error: BaseException, options: Container[str]) -> str:
    """Returns an error's text for a command that has the named options.

    Bad input needs no traceback, so a run that failed on bad input is described by its cause alone.
    """
    if isinstance(error, TaskError) and isinstance(error.__cause__, MrgraphError | OSError):
        error = error.__cause__
    text = _render(message_of(error), options)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {text}" if error.filename else f"[Errno {error.errno}] {text}"
    return text


def _render(part: str | Option | PythonOnly | CommandLineOnly, options: Container[str]) -> str:
    """Returns a message's command-line text. Options the command lacks keep the Python spelling."""
    match part:
        case Message(parts=parts):
            return "".join(_render(inner, options) for inner in parts)
        case Option(name=name) if name in options:
            return _format_flag(part)
        case CommandLineOnly(message=message):
            return _render(message, options)
        case PythonOnly():
            return ""
    return str(part)


def _format_flag(option: Option) -> str:
    """Returns an option as it is typed in a shell, such as `--skip-rows 1` or `--no-header`."""
    name, value = option.name.replace("_", "-"), option.value
    if value is False:
        return f"--no-{name}"
    if value is True or value is ...:
        return f"--{name}"
    # A string keeps its Python escapes, so that a tab is shown as \t.
    word = repr(value)[1:-1] if isinstance(value, str) else str(value)
    return f"--{name} {shlex.quote(word)}"
