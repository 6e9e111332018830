"""The public API: the lazy collections and the functions that users build graphs with.

A "verb" is a method or function that a user calls, such as `map` or `merge`. Most verbs only check
their arguments and add nodes to the logical graph, which is defined in `mrgraph.ir`.
"""

from typing import TYPE_CHECKING

from mrgraph.lazy_imports import submodule_loader

if TYPE_CHECKING:
    from mrgraph.api import formatted_columns as formatted_columns, resuming as resuming
else:
    __getattr__ = submodule_loader(__name__)
