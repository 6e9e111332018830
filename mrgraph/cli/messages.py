"""Errors and warnings, in the terms of the command line."""

import re
import shlex
import sys
from collections.abc import Container

from mrgraph.errors import MrgraphError, TaskError

# Quoted text is the user's, and stays. A keyword is `name=`, perhaps with a value.
_QUOTED_OR_KEYWORD = re.compile(
    r"""(?<!\w)(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
    r"""|(?<![^\s(])(?P<name>[a-z_]+)=(?:'(?P<text>[^']*)'|(?P<number>\d+)|True|(?P<off>False))?"""
)
_ADVICE_FOR_PYTHON = re.compile(
    r", or pass errors='replace'$|; set its type, as in types=.* in nulls=$"
    r"|(; if that marks a missing value list it in nulls=)?, else read it as text with types=.*$"
)
_MAY_BE_POSES = re.compile(r"\.txt, line 1: .* is not a number")


def say(message: str) -> None:
    print(f"mrgraph: {message}", file=sys.stderr, flush=True)


def describe(error: BaseException, options: Container[str]) -> str:
    """Bad input needs no traceback. Advice such as `skip_rows=1` becomes `--skip-rows 1`."""
    if isinstance(error, TaskError) and isinstance(error.__cause__, MrgraphError | OSError):
        error = error.__cause__
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"

    def respell(match: re.Match[str]) -> str:
        if match["name"] not in options:
            return match[0]
        option = ("--no-" if match["off"] else "--") + match["name"].replace("_", "-")
        value = match["text"] or match["number"]
        return f"{option} {shlex.quote(value)}" if value else option

    message = _ADVICE_FOR_PYTHON.sub("", str(error))
    if _MAY_BE_POSES.search(message):
        message += ". If each line is a named pose, pass format='rows'"
    return _QUOTED_OR_KEYWORD.sub(respell, message)
