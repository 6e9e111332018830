"""The classes that run physical operators on one rank, in a module for each verb.

A module is imported when `execution/registry.py` first asks for one of its classes.
"""

from typing import TYPE_CHECKING

from mrgraph.lazy_imports import submodule_loader

if TYPE_CHECKING:
    from mrgraph.runtime.operators import (
        arrange as arrange,
        combine as combine,
        cycle as cycle,
        exchange as exchange,
        general_merge as general_merge,
        group as group,
        map as map,
        merge as merge,
        persist as persist,
        results as results,
        scan as scan,
        sort as sort,
        sources as sources,
        space as space,
        task_graph as task_graph,
        write as write,
    )
else:
    __getattr__ = submodule_loader(__name__)
