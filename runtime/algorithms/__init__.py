"""The algorithms that operators run within one rank, such as aggregation, joins and sorting."""

from typing import TYPE_CHECKING

from mrgraph.lazy_imports import submodule_loader

if TYPE_CHECKING:
    from mrgraph.runtime.algorithms import copying as copying, outcomes as outcomes
else:
    __getattr__ = submodule_loader(__name__)
