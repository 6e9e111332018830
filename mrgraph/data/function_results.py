"""Tells a user's function that gives one batch from one that gives several."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa


def has_several_batches(result: Any) -> bool:
    """Tests for a generator or any other iterable of batches, as opposed to a single batch."""
    if isinstance(result, list | tuple | pa.RecordBatchReader):
        return True
    return isinstance(result, Iterator) and not hasattr(result, "__arrow_c_stream__")
