"""The public names of `mrgraph`. One import here exports a name, and nothing else belongs here.

Type checkers and editors follow these imports. At run time, `mrgraph/__init__.py` only records
them, and imports each name when it is first used.
"""

from mrgraph.api.aggregates import (
    Aggregate as Aggregate,
    corr as corr,
    count as count,
    cov as cov,
    max as max,
    max_by as max_by,
    mean as mean,
    median as median,
    min as min,
    min_by as min_by,
    nunique as nunique,
    quantile as quantile,
    std as std,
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
from mrgraph.api.readers.from_arrays import from_arrays as from_arrays
from mrgraph.api.readers.read_checkpoint import read_checkpoint as read_checkpoint
from mrgraph.api.readers.read_csv import read_csv as read_csv
from mrgraph.api.readers.read_files import read_files as read_files
from mrgraph.api.readers.read_hdf5 import read_hdf5 as read_hdf5
from mrgraph.api.readers.read_json import read_json as read_json
from mrgraph.api.readers.read_npy import read_npy as read_npy
from mrgraph.api.readers.read_numbers import read_numbers as read_numbers
from mrgraph.api.readers.read_parquet import read_parquet as read_parquet
from mrgraph.api.readers.read_poses import read_poses as read_poses
from mrgraph.api.readers.read_text import read_text as read_text
from mrgraph.api.shuffle_space import ShuffleSpace as ShuffleSpace
from mrgraph.api.sources import (
    concat as concat,
    from_local as from_local,
    from_local_table as from_local_table,
    from_map as from_map,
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
from mrgraph.driver.warn import MrgraphWarning as MrgraphWarning
from mrgraph.errors import (
    CollectiveError as CollectiveError,
    FailedRecord as FailedRecord,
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
from mrgraph.ir.window_expr import row_number as row_number
