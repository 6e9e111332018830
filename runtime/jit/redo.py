"""Redoes in the interpreter the records that fell back, and puts their output in its place."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from mrgraph._kernels.columns import unzip
from mrgraph.data import columns
from mrgraph.data.batch import KEY, VALUE, Batch
from mrgraph.data.record_notes import note_last_taken
from mrgraph.ir import map as logical
from mrgraph.runtime.algorithms.batch_sizer import BatchSizer
from mrgraph.runtime.operator_error import OperatorError, with_origin


class Fallback(NamedTuple):
    """One record that fell back."""

    row: int
    # The number of compiled rows in this batch of output that come before its own.
    position: int
    # The rows of its output that were passed on before it fell back.
    rows_taken: int
    # The step that was running, or -1 if the record could not be read.
    step: int


def _outputs(steps: Sequence[logical.Step], records: list[Any], sizer: BatchSizer) -> Iterator[Any]:
    """Yields what the steps make of a few records. Each step takes them all before the next."""
    for position, step in enumerate(steps, 1):
        # The interpreter's own tier checks for pairs as a part of the `map` that makes them.
        before = steps[max(position - 2, 0)]
        is_fused = isinstance(step, logical.AsPairs) and isinstance(before, logical.Apply)
        origin = before.origin if is_fused else step.origin
        remaining = iter(records)
        try:
            if isinstance(step, logical.FlatApply | logical.SplitWords):
                function = getattr(step, "fn", str.split)
                for items in sizer.flat_map(function, records):
                    yield from _outputs(steps[position:], items, sizer)
                return
            records = _applied(step, records, remaining)
        except StopIteration as error:
            note_last_taken(error, records, remaining)
            # This is what the generators of the interpreter's own tier make of it.
            replaced = RuntimeError("generator raised StopIteration")
            replaced.__cause__ = error
            raise with_origin(step.origin, replaced) from None
        except (Exception, SystemExit) as error:
            note_last_taken(error, records, remaining)
            raise with_origin(origin, error) from None
    yield from records


def _applied(step: logical.Step, records: list[Any], remaining: Iterator[Any]) -> list[Any]:
    """`remaining` is an iterator over `records`, which shows afterwards where a function failed."""
    match step:
        case logical.Apply(fn=fn):
            return [fn(record) for record in remaining]
        case logical.FilterRecords(fn=fn):
            return [record for record in remaining if fn(record)]
        case logical.AsPairs():
            return list(zip(*unzip(records), strict=True))
        case logical.StarApply(fn=fn):
            return [result for results in BatchSizer().starmap(fn, records) for result in results]
        case logical.ApplyValues(fn=fn):
            unzip(records)  # This raises unless they are pairs.
            return [(key, fn(value)) for key, value in remaining]
        case logical.KeyBy(fn=fn):
            return [(fn(record), record) for record in remaining]
    return records


def spliced(
    output: Batch,
    fallbacks: Sequence[Fallback],
    records: Iterable[Any],
    steps: Sequence[logical.Step],
    max_bytes: int,
) -> Iterator[Batch]:
    """Yields the compiled output with that of the redone records, in the order of the input.

    If a record raises, the rows before it are yielded first.
    """
    positions: list[int] = []
    failures: list[OperatorError] = []
    start, stop, sizer = 0, output.rows, BatchSizer(max_bytes)

    def redone() -> Iterator[Any]:
        nonlocal stop
        for fallback, record in zip(fallbacks, records, strict=True):
            try:
                for result in islice(_outputs(steps, [record], sizer), fallback.rows_taken, None):
                    positions.append(fallback.position)
                    yield result
            except OperatorError as error:
                failures.append(error)
                stop = fallback.position
                return

    for results in BatchSizer(max_bytes).drain(redone()):
        own = np.array(positions[: len(results)], np.int64)
        del positions[: len(results)]
        end = int(own[-1]) if len(own) else start
        yield _merged(output.slice(start, end), results, own - start)
        start = end
    yield output.slice(start, stop)
    if failures:
        raise failures.pop()


def _merged(compiled: Batch, results: list[Any], positions: Any) -> Batch:
    names = tuple(compiled.columns)
    lists = unzip(results) if names == (KEY, VALUE) else [results]
    redone = {
        n: columns.pack_like(values, compiled[n]) for n, values in zip(names, lists, strict=True)
    }
    if not compiled.rows:
        return Batch(redone, len(results))
    both = Batch({name: columns.concat([compiled[name], redone[name]]) for name in names})
    new_rows = np.arange(compiled.rows, both.rows, dtype=np.uint32)
    return both.take(np.insert(np.arange(compiled.rows, dtype=np.uint32), positions, new_rows))
