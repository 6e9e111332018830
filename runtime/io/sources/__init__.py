"""The implementations of `mrgraph.ir.scan.Source`, with one module for each format.

A source never communicates: it reads the ranges of splits that it is given. A format's module is
imported by its function in `mrgraph/api/readers`. Checkpoints are also opened by a method of every
collection, so their module is imported on first use.
"""

from typing import TYPE_CHECKING

from mrgraph.lazy_imports import submodule_loader

if TYPE_CHECKING:
    from mrgraph.runtime.io.sources import checkpoint as checkpoint
else:
    __getattr__ = submodule_loader(__name__)
