"""The classes that run physical operators on one rank, in a module for each verb.

A module is imported when `execution/registry.py` first asks for one of its classes.
"""

from typing import TYPE_CHECKING

from mrgraph.lazy_imports import submodule_loader

if TYPE_CHECKING:
    from mrgraph.runtime.operators import (
        arrange as arrange,
        asof as asof,
        combine as combine,
        cycle as cycle,
        describe as describe,
        exchange as exchange,
        general_merge as general_merge,
        group as group,
        journal as journal,
        key_filter as key_filter,
        map as map,
        merge as merge,
        partial_combine as partial_combine,
        persist as persist,
        quantiles as quantiles,
        restore_order as restore_order,
        results as results,
        row_order as row_order,
        sampling as sampling,
        scan as scan,
        sort as sort,
        source_passes as source_passes,
        sources as sources,
        space as space,
        task_graph as task_graph,
        top_per_group as top_per_group,
        window as window,
        window_aggregate as window_aggregate,
        write as write,
        write_files as write_files,
        write_partitions as write_partitions,
    )
else:
    __getattr__ = submodule_loader(__name__)
