"""A Dask-style task graph compiler that targets MPI."""

import importlib as _importlib
import os as _os
import typing as _typing

from mrgraph.lazy_imports import gc_paused as _gc_paused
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
    from mrgraph.api.aggregates import (
        Aggregate as Aggregate,
        count as count,
        max as max,
        mean as mean,
        min as min,
        nunique as nunique,
        sum as sum,
        var as var,
    )
    from mrgraph.api.bag_and_table import Bag as Bag, Table as Table
    from mrgraph.api.broadcast import broadcast as broadcast
    from mrgraph.api.collection import persist as persist
    from mrgraph.api.dask_scheduler import dask_get as dask_get
    from mrgraph.api.general_merge import NESTED_LOOP as NESTED_LOOP, merge as merge
    from mrgraph.api.job_queue import JobQueue as JobQueue
    from mrgraph.api.lazy import (
        Delayed as Delayed,
        compute as compute,
        explain as explain,
        visualize as visualize,
    )
    from mrgraph.api.readers import (
        read_checkpoint as read_checkpoint,
        read_csv as read_csv,
        read_files as read_files,
        read_json as read_json,
        read_npy as read_npy,
        read_numbers as read_numbers,
        read_parquet as read_parquet,
        read_poses as read_poses,
        read_text as read_text,
    )
    from mrgraph.api.shuffle_space import ShuffleSpace as ShuffleSpace
    from mrgraph.api.sources import (
        concat as concat,
        from_local as from_local,
        from_local_table as from_local_table,
        from_sequence as from_sequence,
        from_table as from_table,
    )
    from mrgraph.driver.context import (
        Context as Context,
        last_run as last_run,
        rank as rank,
        size as size,
    )
    from mrgraph.driver.record import Run as Run
    from mrgraph.errors import (
        CollectiveError as CollectiveError,
        InputError as InputError,
        MrgraphError as MrgraphError,
        TaskError as TaskError,
    )
    from mrgraph.ir.expr import (
        Expr as Expr,
        col as col,
        lit as lit,
        octree_key as octree_key,
        where as where,
    )

_HOMES = {
    "api.aggregates": "Aggregate count max mean min nunique sum var",
    "api.bag_and_table": "Bag Table",
    "api.collection": "persist",
    "api.dask_scheduler": "dask_get",
    "api.general_merge": "NESTED_LOOP merge",
    "api.job_queue": "JobQueue",
    "api.lazy": "Delayed compute explain visualize",
    "api.readers": (
        "read_checkpoint read_csv read_files read_json read_npy read_numbers read_parquet"
        " read_poses read_text"
    ),
    "api.shuffle_space": "ShuffleSpace",
    "api.sources": "concat from_local from_local_table from_sequence from_table",
    "api.broadcast": "broadcast",
    "driver.context": "Context last_run rank size",
    "driver.record": "Run",
    "errors": "CollectiveError InputError MrgraphError TaskError",
    "ir.expr": "Expr col lit octree_key where",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}

if not _typing.TYPE_CHECKING:
    __all__ = sorted(_HOME_OF)

    def __getattr__(name: str) -> object:
        """Loads a name on first use: a job pays for importing only the verbs that it calls."""
        if name not in _HOME_OF:
            raise AttributeError(f"module 'mrgraph' has no attribute {name!r}")
        with _gc_paused():
            value = getattr(_importlib.import_module(f"mrgraph.{_HOME_OF[name]}"), name)
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return __all__
