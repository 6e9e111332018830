"""The implementations of `mrgraph.ir.write.Sink`, and the folder that their part files go to.

Each format has one module, which is imported when a job first writes that format.
"""

from typing import TYPE_CHECKING

from mrgraph.lazy_imports import submodule_loader

if TYPE_CHECKING:
    from mrgraph.runtime.io.sinks import (
        checkpoint as checkpoint,
        compression as compression,
        csv_sink as csv_sink,
        json_sink as json_sink,
        parquet as parquet,
        partition_folders as partition_folders,
        text as text,
    )
else:
    __getattr__ = submodule_loader(__name__)
