"""Gives the ranks of `Context(ranks=)` the source of code that has no file, such as a cell's.

Only the client's `linecache` has that text. The ranks need it to compile the user's functions, and
to show lines in tracebacks.
"""

import linecache
import os
import sys
from collections.abc import Iterable, Mapping
from types import CodeType

from mrgraph.ir.user_code import interactive_lines

# The lines of each source, by the file name in its code objects.
Sources = dict[str, list[str]]

# All code from `exec` and `python -c` shares this name, so no one text is the source of it all.
_SHARED_NAME = "<string>"


def find_sources(codes: Iterable[CodeType], sent: Mapping[str, list[str]]) -> Sources:
    """Returns the sources of the codes that are not on disk, except those that were sent before."""
    sources = {}
    for name, code in {code.co_filename: code for code in codes}.items():
        if name != _SHARED_NAME and not os.path.exists(name):
            lines = linecache.getlines(name) or interactive_lines(code)
            if lines and lines != sent.get(name):
                sources[name] = list(lines)
    return sources


def adopt_sources(sources: Sources) -> None:
    for name, lines in sources.items():
        # With no time of modification, `linecache.checkcache` keeps the entry.
        linecache.cache[name] = (sum(map(len, lines)), None, lines, name)


def adopt_command_line(command_line: list[str]) -> None:
    """Lets the compiler find the text of a `python -c` program. Tracebacks never look there."""
    sys.orig_argv = command_line
    # Python 3.13 may have put the rank's own command here, which is not the client's text.
    linecache.cache.pop(_SHARED_NAME, None)
