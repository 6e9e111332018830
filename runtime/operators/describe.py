"""Runs the operators for `Table.describe`, which `lowering/rules/describe.py` defines."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from mrgraph.data import columns
from mrgraph.data.batch import Batch, Coalescer
from mrgraph.functions import summaries
from mrgraph.functions.accumulators.base import Accumulator, RowGroups
from mrgraph.functions.values import bitmap, converted, from_numpy, is_time_type
from mrgraph.ir.aggregates import Builtin
from mrgraph.lowering.rules import describe as physical
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.operators.base import Operator


class _Summary:
    """The aggregates of each column, over a single group."""

    def __init__(self, schema: pa.Schema, garbage: int) -> None:
        self.schema, self.rows = schema, 0
        self.accumulators: dict[str, dict[str, Accumulator]] = {
            field.name: {
                function: Builtin(
                    function=function, column=field.name, options=(1,) * (function == "std")
                ).accumulator(garbage)
                for function in summaries.aggregates_of(field.type)
            }
            for field in schema
        }


def _one_group(rows: int) -> RowGroups:
    return RowGroups(np.zeros(rows, np.uint32), 0, 1, has_all_rows=False)


def _column(cells: Sequence[float | str | None], type: pa.DataType) -> pa.Array:
    """Builds a column of text or floats. `pyarrow.array` would import pandas."""
    blank = "" if type == pa.string() else 0.0
    packed = columns.pack([blank if cell is None else cell for cell in cells])
    assert not isinstance(packed, list)
    validity = bitmap(np.array([cell is not None for cell in cells]))
    return pa.Array.from_buffers(type, len(cells), [validity, *packed.buffers()[1:]])


class Summarize(Operator[physical.Summarize]):
    _summary: _Summary | None = None

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        # The types of an empty batch may be guesses, so they last only until there are rows.
        if not self._summary or (batch.rows and not self._summary.rows):
            self._summary = _Summary(batch.schema, self.env.settings.garbage)
        self._summary.rows += batch.rows
        rows = _one_group(batch.rows)
        for name, accumulators in self._summary.accumulators.items() if batch.rows else ():
            column = summaries.working_column(batch[name])
            for function, accumulator in accumulators.items():
                is_mean_time = function == "mean" and column.type == summaries.TICKS
                accumulator.add(rows, converted(column, pa.int64()) if is_mean_time else column)
        return ()

    def finish(self) -> Iterator[Batch]:
        if summary := self._summary:
            states = {
                (name, function): accumulator.states(0, 1)
                for name, accumulators in summary.accumulators.items()
                for function, accumulator in accumulators.items()
                if summary.rows
            }
            yield Batch.of_records([(summary.schema, summary.rows, states)])


class Unpivot(Operator[physical.Unpivot]):
    def __init__(self, op: physical.Unpivot, env: Environment) -> None:
        super().__init__(op, env)
        self._coalescer = Coalescer(env.batch_bytes // 4)

    def push(self, port: int, batch: Batch) -> Iterator[Batch]:
        is_wanted = is_time_type if self.op.times else summaries.is_number
        for position, (name, type) in enumerate(batch.column_types if batch.rows else ()):
            if is_wanted(type):
                positions = from_numpy(np.full(batch.rows, position, np.int32))
                values = summaries.working_column(batch[name])
                stacked = Batch({physical.POSITION: positions, physical.VALUE: values})
                yield from self._coalescer.add(stacked)

    def finish(self) -> Iterable[Batch]:
        return self._coalescer.flush()


class Describe(Operator[physical.Describe]):
    def __init__(self, op: physical.Describe, env: Environment) -> None:
        super().__init__(op, env)
        self._summary = _Summary(pa.schema([]), env.settings.garbage)
        # For the position of each column that has percentiles, a batch with one row of them.
        self._percentiles: dict[int, Batch] = {}

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if port:
            for row, position in enumerate(columns.to_list(batch[physical.POSITION])):
                self._percentiles[position] = batch.slice(row, row + 1)
            return ()
        for schema, rows, states in batch.records():
            if not self._summary.rows:
                self._summary = _Summary(schema, self.env.settings.garbage)
            self._summary.rows += rows
            for (name, function), state in states.items():
                self._summary.accumulators[name][function].merge(_one_group(1), state)
        return ()

    def finish(self) -> Iterator[Batch]:
        if self.env.rank:
            return
        statistics = ["count", "null_count", "mean", "std", "min", *self.op.percentiles, "max"]
        schema = summaries.output_schema(self._summary.schema)
        cells: list[Sequence[float | str | None]] = [statistics]
        for position, field in enumerate(self._summary.schema):
            results = self._results(position, field.name)
            shown = {name: summaries.shown(name, x, field.type) for name, x in results.items()}
            cells.append([shown.get(name) for name in statistics])
        yield Batch({f.name: _column(c, f.type) for f, c in zip(schema, cells, strict=True)})

    def _results(self, position: int, name: str) -> dict[str, pa.Array]:
        accumulators = self._summary.accumulators[name]
        results = {function: a.results(0, 1) for function, a in accumulators.items()}
        results["null_count"] = from_numpy(
            self._summary.rows - columns.numpy_view(results["count"])
        )
        if position in self._percentiles:
            results |= self._percentiles[position].select(self.op.percentiles).columns
        return results
