"""Writes a failed record and its exception as text. Only a run that has a failure loads this."""

from typing import TYPE_CHECKING

from mrgraph.lazy_imports import submodule_loader

if TYPE_CHECKING:
    from mrgraph.runtime.error_text import records as records, tracebacks as tracebacks
else:
    __getattr__ = submodule_loader(__name__)
