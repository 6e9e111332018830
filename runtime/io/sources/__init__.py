"""The implementations of `mrgraph.ir.scan.Source`, with one module for each format.

A source never communicates: it reads the ranges of splits that it is given. A format's module is
imported by its function in `mrgraph/api/readers`. Methods of every collection also open checkpoints
and look up codecs, so those two modules are imported on first use.
"""

from typing import TYPE_CHECKING

from mrgraph.lazy_imports import submodule_loader

if TYPE_CHECKING:
    from mrgraph.runtime.io.sources import checkpoint as checkpoint, compression as compression
else:
    __getattr__ = submodule_loader(__name__)
