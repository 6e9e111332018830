"""Runs a plan on one rank: the superstep loop, the flow of batches, failures and measurements."""

from typing import TYPE_CHECKING

from mrgraph.lazy_imports import submodule_loader

if TYPE_CHECKING:
    from mrgraph.runtime.execution import work_stealing as work_stealing
else:
    __getattr__ = submodule_loader(__name__)
