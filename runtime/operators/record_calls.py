"""Interprets the steps of a map that call a user's function on each record."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from mrgraph.data import columns
from mrgraph.data.batch import KEY, VALUE, Batch
from mrgraph.data.record_notes import change_note
from mrgraph.ir import map as logical
from mrgraph.runtime import algorithms
from mrgraph.runtime.algorithms.batch_sizer import BatchSizer
from mrgraph.runtime.backlog import WaitingRows
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.jit.tiers import refuse, status_of


def record_calls(
    steps: Sequence[logical.Step], index: int, env: Environment
) -> Callable[[WaitingRows], Iterable[Batch]]:
    """Returns a function that gives the output of one step, for the rows that it can claim."""
    sizer, step = BatchSizer(env.batch_bytes), steps[index]
    next_step = next(iter(steps[index + 1 : index + 2]), None)

    def calling(method: Any, *functions: Any) -> Callable[[WaitingRows], Iterable[Batch]]:
        return lambda rows: map(Batch.of_records, method(*functions, rows.batch.records(), rows))

    match step:
        case logical.Apply(fn=fn) if isinstance(next_step, logical.AsPairs):
            return lambda rows: _apply_to_pairs(fn, sizer, rows)
        case logical.Apply(fn=fn):
            return calling(sizer.map, fn)
        case logical.StarApply(fn=fn):
            return calling(sizer.starmap, fn)
        case logical.FilterRecords(fn=fn):
            return calling(sizer.filter, fn)
        case logical.FlatApply(fn=fn):
            return calling(sizer.flat_map, fn)
        case logical.TryApply(fn=fn, retries=retries):
            refuse(status_of(fn, step.origin, env), "try_map always uses the interpreter")
            return calling(sizer.try_map, fn, algorithms.outcomes.Retrier(fn, retries))
        case logical.ApplyValues(fn=fn):
            return lambda rows: _map_column(fn, rows.batch.as_pairs(), VALUE, sizer, rows)
        case logical.KeyBy(fn=fn):
            return lambda rows: _map_column(fn, _as_key_and_value(rows.batch), KEY, sizer, rows)
    raise NotImplementedError(step.label())


def _as_key_and_value(batch: Batch) -> Batch:
    """Returns pairs that have the records as both their keys and their values."""
    records = batch.items()
    return Batch({KEY: records, VALUE: records})


def _apply_to_pairs(
    fn: Callable[[Any], Any], sizer: BatchSizer, rows: WaitingRows
) -> Iterator[Batch]:
    """Applies a function that returns pairs, and puts them directly in key and value columns."""
    for keys, values in sizer.map_to_pairs(fn, rows.batch.records(), rows):
        yield Batch({KEY: keys, VALUE: values}).packed()


def _map_column(
    fn: Callable[[Any], Any], pairs: Batch, target: str, sizer: BatchSizer, rows: WaitingRows
) -> Iterator[Batch]:
    """Yields the pairs with the column `target` set to `fn` of each value."""
    start, values = 0, columns.to_list(pairs[VALUE])
    try:
        for results in sizer.map(fn, values, rows):
            part = pairs.slice(start, start + len(results))
            yield Batch(part.columns | {target: results}).packed()
            start += len(results)
    except Exception as error:
        if target == VALUE:
            change_note(error, lambda value: _first_pair_with(value, pairs, values, start))
        raise


def _first_pair_with(value: Any, pairs: Batch, values: list[Any], start: int) -> Any:
    """Returns the first pair from the row `start` on whose value is this very object."""
    row = next(row for row in range(start, pairs.rows) if values[row] is value)
    return columns.to_list(pairs[KEY][row : row + 1])[0], value
