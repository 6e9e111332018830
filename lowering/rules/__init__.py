"""The lowering rules, which turn logical nodes into physical operators.

Each module defines the physical operators and the rules for one family of nodes. `registry` maps
each node type to its rule. A rule takes the node, the planner and the operator of each input.
"""

from typing import TYPE_CHECKING

from mrgraph.lazy_imports import submodule_loader

if TYPE_CHECKING:
    from mrgraph.lowering.rules import (
        arrange as arrange,
        asof as asof,
        combine as combine,
        cycle as cycle,
        describe as describe,
        general_merge as general_merge,
        group as group,
        key_filter as key_filter,
        map as map,
        merge as merge,
        persist as persist,
        results as results,
        scan as scan,
        sort as sort,
        sources as sources,
        space as space,
        task_graph as task_graph,
        window as window,
        window_aggregate as window_aggregate,
        write as write,
    )
else:
    __getattr__ = submodule_loader(__name__)
