"""A Dask-style task graph compiler that targets MPI."""

import importlib as _importlib
import os as _os
import typing as _typing

from mrgraph.lazy_imports import gc_paused as _gc_paused, imported_names as _imported_names
from mrgraph.runtime.launch.launcher import (
    current_launch as _current_launch,
    prepare_process as _prepare_process,
)

__version__ = "0.1.0"

# Python started in the root of a checkout imports this folder, and not the installed package. The
# compiled kernels are only in the installed package, so it is searched too.
if _os.path.islink(_os.path.join(_os.path.dirname(__file__), "runtime")):
    __path__ = _importlib.import_module("pkgutil").extend_path(__path__, __name__)

# Before NumPy loads, so that its threads can be limited.
_prepare_process()
if _launch := _current_launch():
    from mrgraph.runtime.transport.exit_hooks import install_exit_hooks as _install_exit_hooks

    _install_exit_hooks(_launch.rank)

if _typing.TYPE_CHECKING:
    from mrgraph.exports import *  # noqa: F403
else:
    _MODULE_OF = _imported_names("mrgraph.exports")
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name: str) -> object:
        """Loads a name on first use: a job pays for importing only the verbs that it calls."""
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'mrgraph' has no attribute {name!r}")
        with _gc_paused():
            value = getattr(_importlib.import_module(_MODULE_OF[name]), name)
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return __all__
