"""Keeps Python's garbage collector from scanning every batch of records as it is created."""

import contextlib
import gc
from collections.abc import Iterator

# This is more new objects than a few batches hold, so only objects that outlive their batch can add
# up to a collection.
_THRESHOLD = 30_000


@contextlib.contextmanager
def raised_gc_threshold() -> Iterator[None]:
    """Raises the youngest generation's threshold for the block, unless it is 0 (disabled)."""
    youngest, *older = gc.get_threshold()
    gc.set_threshold(youngest and max(youngest, _THRESHOLD), *older)
    try:
        yield
    finally:
        gc.set_threshold(youngest, *older)
