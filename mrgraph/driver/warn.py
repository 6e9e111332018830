"""Issues mrgraph's warnings on every rank, and prints them on one."""

import contextlib
import io
import warnings
from collections.abc import Iterable
from typing import Any

from mrgraph.ir.node import Origin

# The `warnings` module notes here what it has shown, so that by default it shows nothing twice.
_registry: dict[Any, Any] = {}


class MrgraphWarning(UserWarning):
    """A job goes on, but probably not as intended. The message gives the cause and the remedy."""


def warn(messages: Iterable[tuple[Origin, str]], rank: int) -> None:
    """Issues each warning at its line of the user's script. Only rank 0 prints it.

    Every rank applies the filters, so one that raises or records a warning acts alike on all.
    """
    for origin, message in messages:
        with contextlib.redirect_stderr(io.StringIO()) if rank else contextlib.nullcontext():
            warning = MrgraphWarning(message)
            warnings.warn_explicit(warning, None, origin.file, origin.line, registry=_registry)
