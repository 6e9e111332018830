"""A Dask-style task graph compiler that targets MPI."""

import gc as _gc
import importlib as _importlib
import typing as _typing

from mrgraph.runtime.transport.launcher import watch_process as _watch_process

__version__ = "0.1.0"

# Before NumPy loads, so that its threads can be limited.
_watch_process()

if _typing.TYPE_CHECKING:
    from mrgraph.collections.aggregates import (
        Aggregate as Aggregate,
        count as count,
        max as max,
        mean as mean,
        min as min,
        nunique as nunique,
        sum as sum,
        var as var,
    )
    from mrgraph.collections.bag import Bag as Bag
    from mrgraph.collections.checkpoints import read_checkpoint as read_checkpoint
    from mrgraph.collections.collection import persist as persist
    from mrgraph.collections.dask_scheduler import dask_get as dask_get
    from mrgraph.collections.general_merge import NESTED_LOOP as NESTED_LOOP, merge as merge
    from mrgraph.collections.job_queue import JobQueue as JobQueue
    from mrgraph.collections.lazy import (
        Delayed as Delayed,
        compute as compute,
        explain as explain,
        visualize as visualize,
    )
    from mrgraph.collections.readers import (
        read_csv as read_csv,
        read_files as read_files,
        read_json as read_json,
        read_npy as read_npy,
        read_numbers as read_numbers,
        read_parquet as read_parquet,
        read_poses as read_poses,
        read_text as read_text,
    )
    from mrgraph.collections.shuffle_space import ShuffleSpace as ShuffleSpace
    from mrgraph.collections.sources import (
        concat as concat,
        from_local as from_local,
        from_local_table as from_local_table,
        from_sequence as from_sequence,
        from_table as from_table,
    )
    from mrgraph.collections.table import Table as Table
    from mrgraph.driver.broadcast import broadcast as broadcast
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
    from mrgraph.logical.expr import (
        Expr as Expr,
        col as col,
        lit as lit,
        octree_key as octree_key,
        where as where,
    )

_HOMES = {
    "collections.aggregates": "Aggregate count max mean min nunique sum var",
    "collections.bag": "Bag",
    "collections.checkpoints": "read_checkpoint",
    "collections.collection": "persist",
    "collections.dask_scheduler": "dask_get",
    "collections.general_merge": "NESTED_LOOP merge",
    "collections.job_queue": "JobQueue",
    "collections.lazy": "Delayed compute explain visualize",
    "collections.readers": (
        "read_csv read_files read_json read_npy read_numbers read_parquet read_poses read_text"
    ),
    "collections.shuffle_space": "ShuffleSpace",
    "collections.sources": "concat from_local from_local_table from_sequence from_table",
    "collections.table": "Table",
    "driver.broadcast": "broadcast",
    "driver.context": "Context last_run rank size",
    "driver.record": "Run",
    "errors": "CollectiveError InputError MrgraphError TaskError",
    "logical.expr": "Expr col lit octree_key where",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}

if not _typing.TYPE_CHECKING:
    __all__ = sorted(_HOME_OF)

    def __getattr__(name: str) -> object:
        """Loads a name on first use: a job pays for importing only the verbs that it calls."""
        if name not in _HOME_OF:
            raise AttributeError(f"module 'mrgraph' has no attribute {name!r}")
        collects = _gc.isenabled()
        _gc.disable()  # Imports make many objects, and no garbage.
        try:
            value = getattr(_importlib.import_module(f"mrgraph.{_HOME_OF[name]}"), name)
        finally:
            if collects:
                _gc.enable()
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return __all__
