"""The subcommands of `mrgraph`, with one module each.

A module is imported only when its command is named, so `mrgraph --help` imports none of them.
"""

from typing import TYPE_CHECKING

from mrgraph.lazy_imports import submodule_loader

if TYPE_CHECKING:
    from mrgraph.cli.commands import (
        calibrate as calibrate,
        doctor as doctor,
        octree as octree,
        screen as screen,
        wordcount as wordcount,
    )
else:
    __getattr__ = submodule_loader(__name__)
