"""A Dask-style task graph compiler that targets MPI.

The public names are listed in `mrgraph.exports`, and each is imported on first use.
"""

import importlib as _importlib
import typing as _typing
from importlib.util import find_spec as _find_spec

from mrgraph.lazy_imports import gc_paused as _gc_paused, imported_names as _imported_names
from mrgraph.runtime.launch.launcher import (
    current_launch as _current_launch,
    prepare_process as _prepare_process,
)

__version__ = "0.2.0"

# When Python starts in the root of a checkout, it imports this folder instead of the installed
# package. Only the installed package has the compiled kernels, so it is searched too.
if not getattr(_find_spec("mrgraph._kernels"), "has_location", False):
    __path__ = _importlib.import_module("pkgutil").extend_path(__path__, __name__)

# This must run before NumPy is imported, so that it can limit NumPy's threads.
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
        """Imports a public name on first use, so that a job loads only the modules it needs."""
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'mrgraph' has no attribute {name!r}")
        with _gc_paused():
            value = getattr(_importlib.import_module(_MODULE_OF[name]), name)
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return __all__
