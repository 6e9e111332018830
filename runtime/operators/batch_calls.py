"""Calls the functions that return or yield a Table's batches: those of map_batches and from_map."""

import inspect
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mrgraph.data import data_frames, nested, tables, tracked
from mrgraph.data.batch import Batch, Coalescer
from mrgraph.data.from_numpy import library_of
from mrgraph.data.function_results import has_several_batches
from mrgraph.data.record_notes import note_batch, note_record
from mrgraph.ir.map import ApplyBatches, ApplyItems, ReturnsBatches
from mrgraph.runtime.backlog import WaitingRows

# Marks an error as the function's, with what the function was given.
_Note = Callable[[Exception], None]
# The arrays of these libraries hold their values only once they are sliced and given to NumPy.
_LAZY_LIBRARIES = ("h5py", "netCDF4", "zarr", "xarray", "dask")


class Output(NamedTuple):
    """A batch that a function gave. It has rows, since the types of an empty one are ignored."""

    batch: Batch
    # The columns that still have the types of the function's input.
    unchanged: Collection[str] = ()


def call_on_batch(step: ApplyBatches, batch: Batch) -> Iterable[Output]:
    """Returns the function's output for a batch. The function never gets an empty one."""
    if not batch.rows:
        return ()
    given, is_numpy = tables.to_user(batch, step.format), step.format == "numpy"
    input_types = [type for _, type in batch.column_types]

    def convert(result: Any) -> list[Output]:
        result = tracked.recognized(result, given) if is_numpy else result
        unchanged = given.schema.names if result is given else tracked.names_in(result)
        return [Output(each, unchanged) for each in _converted(step, result, input_types)]

    # The function may modify the dict.
    call = partial(step.fn, dict(given) if is_numpy else given)
    return _outputs(call, convert, lambda error: note_batch(error, batch))


def call_on_items(step: ApplyItems, rows: WaitingRows, batch_bytes: int) -> Iterator[Output]:
    """Yields the function's output for each item that it can claim, with small batches joined."""
    items, coalescer = rows.batch.records(), Coalescer(batch_bytes // 4)
    fn = partial(step.fn, columns=step.schema.names) if step.takes_columns else step.fn
    while claimed := rows.take(1):
        item = items[claimed.start]
        note = partial(note_record, record=item)
        for output in _outputs(partial(fn, item), partial(_item_outputs, step, note), note):
            yield from map(Output, coalescer.add(output.batch))
            del output  # A large batch must be gone before the next one is made.
    yield from map(Output, coalescer.flush())


def _outputs(
    call: Callable[[], Any], convert: Callable[[Any], list[Output]], note: _Note
) -> Iterable[Output]:
    """Converts each batch of one call. What the function gave is freed once it is converted."""
    with _noting(note):
        result = call()
    if not has_several_batches(result):
        return convert(result)
    if inspect.isgenerator(result):
        convert = partial(_copied_outputs, convert)
    return chain.from_iterable(map(convert, _noted_results(result, note)))


def _copied_outputs(convert: Callable[[Any], list[Output]], result: Any) -> list[Output]:
    """Arrow shares the memory of NumPy arrays, which a generator may refill for its next batch."""
    outputs = convert(result)
    if isinstance(result, dict) and all(isinstance(v, np.ndarray | list) for v in result.values()):
        return outputs  # The conversion has copied these.
    return [
        Output(Batch({n: pa.concat_arrays([c]) for n, c in batch.columns.items()}), unchanged)
        for batch, unchanged in outputs
    ]


def _noted_results(results: Iterable[Any], note: _Note) -> Iterator[Any]:
    with _noting(note):
        yield from results


@contextmanager
def _noting(note: _Note) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        note(error)
        raise


def _converted(step: ReturnsBatches, result: Any, kept: Sequence[pa.DataType]) -> list[Batch]:
    """Returns a result as one batch, or as none if it has no rows. `kept` are the input's types."""
    batch = tables.from_user(result, step.schema)
    if not batch.rows:
        return []
    return [tables.without_ascending_categories(batch, kept) if step.schema is None else batch]


def _item_outputs(step: ApplyItems, note: _Note, result: Any) -> list[Output]:
    """Converts one result of the function of `from_map`. An error is noted with its item."""
    with _noting(note):
        pandas = sys.modules.get("pandas")
        if pandas and isinstance(result, pandas.DataFrame):
            result = data_frames.from_pandas(result)
        elif isinstance(result, np.ndarray) and result.dtype.names:
            result = {name: result[name] for name in result.dtype.names}
        parts = result.to_batches() if _has_independent_chunks(result) else [result]
        needed = (_needed_columns(part, step.pruned) for part in parts)
        return [Output(batch) for part in needed for batch in _converted(step, part, ())]


def _has_independent_chunks(result: Any) -> bool:
    """Tests for an Arrow table that need not be copied into one batch to get one set of types."""
    return isinstance(result, pa.Table) and not any(
        nested.contains(type, pa.types.is_dictionary) for type in result.schema.types
    )


def _needed_columns(result: Any, pruned: Collection[str]) -> Any:
    """Leaves out the pruned columns, and reads those of the others that are still in a file."""
    if not isinstance(result, Mapping):
        if not pruned:
            return result
        table = tables.as_arrow_table(result)
        result = dict(zip(table.column_names, table.columns, strict=True))
    return {name: _loaded(result[name]) for name in result if name not in pruned}


def _loaded(values: Any) -> Any:
    return np.asanyarray(values[...]) if library_of(values) in _LAZY_LIBRARIES else values
