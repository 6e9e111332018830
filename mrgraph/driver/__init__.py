"""Runs graphs: collects source statistics, lowers a graph to a plan, and has it executed."""

from typing import TYPE_CHECKING

from mrgraph.lazy_imports import submodule_loader

if TYPE_CHECKING:
    from mrgraph.driver import sides as sides
else:
    __getattr__ = submodule_loader(__name__)
