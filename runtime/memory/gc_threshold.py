"""Python's cycle collector, kept from scanning each batch of records as it is made."""

import contextlib
import gc
from collections.abc import Iterator

# More new objects than a few batches hold, so that only those which outlive theirs count up to it.
_THRESHOLD = 30_000


@contextlib.contextmanager
def raised_gc_threshold() -> Iterator[None]:
    youngest, *older = gc.get_threshold()
    gc.set_threshold(youngest and max(youngest, _THRESHOLD), *older)
    try:
        yield
    finally:
        gc.set_threshold(youngest, *older)
