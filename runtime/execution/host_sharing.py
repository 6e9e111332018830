"""Joins the broadcast rows that the ranks of a host have received into one copy in shared memory.

The rows become one batch if memory allows, so that no consumer has to copy them to join them. If
all columns are plain numbers, each rank writes its rows straight to their place in that batch.
"""

import pickle
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data import columns, wire
from mrgraph.data.batch import Batch, concat
from mrgraph.data.narrow import NarrowIntegers
from mrgraph.runtime.transport.base import Transport

# Each rank joins this few rows by itself.
_SMALL_BYTES = 1 << 20
_NUMBER_TYPES = (pa.int32(), pa.int64(), pa.float32(), pa.float64(), pa.date32())

# The name, the type and the stored type of each column.
_Layout = list[tuple[str, pa.DataType, np.dtype[Any]]]


def shared_batches(
    received: Iterator[Batch], max_bytes: int, transport: Transport
) -> Iterator[Batch]:
    """Collective. Yields the batches that any rank of this host has received, on all of them."""
    is_leader = transport.hosts.index(transport.hosts[transport.rank]) == transport.rank
    max_bytes //= transport.hosts.count(transport.hosts[transport.rank])
    # The ranks of all hosts make the same three calls in each turn, whatever their rows.
    while True:
        own = _first_batches(received, max_bytes)
        summary = wire.join([pickle.dumps(_layouts(own))]) if own else []
        if (summaries := transport.share_within_host([summary])) is None:
            return
        layouts = map(pickle.loads, wire.split_all(summaries[0]))
        layout = _common_layout([layout for of_rank in layouts for layout in of_rank])
        if layout:
            sections = [[_bytes(b[n], stored) for b in own if b.rows] for n, _, stored in layout]
        else:
            sections = [[piece for batch in own for piece in wire.join([wire.encode(batch)])]]
        del own
        shared = transport.share_within_host(sections)
        del sections
        batches = []
        if shared and layout:
            batches = [_from_sections(layout, shared)]
        elif shared:
            batches = [wire.decode(message) for message in wire.split_all(shared[0])]
        joined = []
        if _should_join(batches):
            joined, batches = wire.encode(concat(batches)) if is_leader else [], []
        del shared
        if (final := transport.share_within_host([joined])) and len(final[0]):
            batches = [wire.decode(final[0])]
        del joined
        yield from batches


def _first_batches(batches: Iterator[Batch], max_bytes: int) -> list[Batch]:
    taken, size = [], 0
    for batch in batches:
        taken.append(batch)
        if (size := size + batch.nbytes) >= max_bytes:
            break
    return taken


def _should_join(batches: Sequence[Batch]) -> bool:
    is_uniform = all(batch.column_types == batches[0].column_types for batch in batches)
    return len(batches) > 1 and is_uniform and sum(b.nbytes for b in batches) > _SMALL_BYTES


def _numbers(column: Any) -> NDArray[Any] | None:
    if isinstance(column, NarrowIntegers):
        return column.integers
    is_plain = isinstance(column, pa.Array) and column.type in _NUMBER_TYPES
    return columns.numpy_view(column) if is_plain and not column.null_count else None


def _layouts(batches: Sequence[Batch]) -> list[_Layout | None]:
    """Returns the distinct layouts of the batches with rows, and None for one that is not plain."""
    layouts: list[_Layout | None] = []
    for batch in filter(lambda batch: batch.rows, batches):
        stored = [(name, type, _numbers(batch[name])) for name, type in batch.column_types]
        layout = [(name, type, v.dtype) for name, type, v in stored if v is not None]
        if (found := layout if len(layout) == len(stored) else None) not in layouts:
            layouts.append(found)
    return layouts


def _common_layout(layouts: Sequence[_Layout | None]) -> _Layout | None:
    """Returns the layout that holds all these, if they differ only in how wide they are stored."""
    known = [layout for layout in layouts if layout]
    if not known or len(known) < len(layouts):
        return None
    if any([c[:2] for c in layout] != [c[:2] for c in known[0]] for layout in known):
        return None
    return [max(same, key=lambda column: column[2].itemsize) for same in zip(*known, strict=True)]


def _bytes(column: Any, stored: np.dtype[Any]) -> memoryview:
    return np.asarray(_numbers(column), stored).data.cast("B")


def _from_sections(layout: _Layout, sections: Sequence[memoryview]) -> Batch:
    arrays: dict[str, Any] = {}
    for (name, type, stored), data in zip(layout, sections, strict=True):
        numbers = np.frombuffer(data, stored)
        if stored.itemsize < type.byte_width:
            arrays[name] = NarrowIntegers(numbers, type)
        else:
            arrays[name] = columns.from_buffers(type, len(numbers), numbers)
    return Batch(arrays)
