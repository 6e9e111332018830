"""Runs the operators for rebalancing, concatenation, sampling and type unification.

`lowering/rules/arrange.py` defines their inputs and builds them into a plan.
"""

import functools
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from mrgraph.data import tables
from mrgraph.data.batch import Batch
from mrgraph.ir.identity import digest
from mrgraph.lowering.rules import arrange as physical
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.memory.budget import Spool
from mrgraph.runtime.operators.base import Operator
from mrgraph.runtime.operators.statistics_reader import StatisticsReader


class CountRows(Operator[physical.CountRows]):
    """Counts this rank's rows in each input, and yields their running totals as one record."""

    def __init__(self, op: physical.CountRows, env: Environment) -> None:
        super().__init__(op, env)
        self._rows = [0] * len(op.inputs)

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        self._rows[port] += batch.rows
        return ()

    def finish(self) -> Iterable[Batch]:
        return [Batch.of_records([np.cumsum([0, *self._rows])])]


class Rebalance(StatisticsReader[physical.Rebalance]):
    """Slices batches and addresses the slices, so that each rank gets an equal range of rows."""

    _rows_seen = 0

    @functools.cached_property
    def _offset_and_total(self) -> tuple[int, int]:
        """Returns the global position of this rank's first row, and the row count of all inputs."""
        by_rank, index, rank = self.statistics[1], self.op.input_index, self.env.rank
        # This input's rows come first on the lower ranks, and the earlier inputs' on all ranks.
        offset = sum(totals[index + (other < rank)] for other, totals in enumerate(by_rank))
        return int(offset), int(sum(totals[-1] for totals in by_rank))

    def stream(self, batch: Batch) -> Iterator[Batch]:
        (offset, total), ranks = self._offset_and_total, self.env.ranks
        offset += self._rows_seen
        self._rows_seen += batch.rows
        if not batch.rows:
            yield batch
        start = 0
        while start < batch.rows:
            to = (offset + start) * ranks // total
            # The next rank's range starts at ceil((to + 1) * total / ranks).
            stop = -(-(to + 1) * total // ranks) - offset
            yield batch.slice(start, stop).addressed((to,))
            start = stop


class Concat(Operator[physical.Concat]):
    """Passes batches through or, to keep the inputs in order, spools them until all have ended."""

    def __init__(self, op: physical.Concat, env: Environment) -> None:
        super().__init__(op, env)
        self._spools = [Spool(env.budget) for _ in op.inputs if op.in_order]

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if not self.op.in_order:
            return [batch]
        if batch.rows or not self._spools[port].batch_count:
            self._spools[port].add(batch)
        return ()

    def finish(self) -> Iterator[Batch]:
        for spool in self._spools:
            yield from spool.drain()

    def close(self) -> None:
        self._spools.clear()


class Sample(StatisticsReader[physical.Sample]):
    """Keeps each row by a random draw that depends only on the seed and the row's position."""

    def __init__(self, op: physical.Sample, env: Environment) -> None:
        super().__init__(op, env)
        self._seed = [env.run_id, next(env.serial_numbers)] if op.seed is None else [op.seed]

    @functools.cached_property
    def _generator(self) -> "np.random.Generator":
        """Returns the whole collection's random generator, advanced to this rank's first row."""
        bit_generator = np.random.PCG64(digest(self._seed))
        rows_before = sum(int(totals[-1]) for totals in self.statistics[1][: self.env.rank])
        return np.random.Generator(bit_generator.advance(rows_before))

    def stream(self, batch: Batch) -> Iterable[Batch]:
        kept = np.flatnonzero(self._generator.random(batch.rows) < self.op.fraction)
        return [batch.take(kept.astype(np.uint32))]


class ListTypes(Operator[physical.ListTypes]):
    """Yields each distinct (has rows, schema) pair among this rank's batches."""

    def __init__(self, op: physical.ListTypes, env: Environment) -> None:
        super().__init__(op, env)
        # The keys have each schema as bytes, because some extension types cannot be hashed.
        self._distinct: dict[tuple[bool, bytes], tuple[bool, pa.Schema]] = {}

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        has_rows, schema = bool(batch.rows), batch.to_arrow().schema
        self._distinct[has_rows, schema.serialize().to_pybytes()] = has_rows, schema
        return ()

    def finish(self) -> Iterable[Batch]:
        return [Batch.of_records(list(self._distinct.values()))]


class Unify(StatisticsReader[physical.Unify]):
    """Casts each batch to the common schema of the batches on all ranks."""

    @functools.cached_property
    def _schema(self) -> pa.Schema:
        """Returns the common schema.

        The types of an empty batch may be guesses, so they are used only if all batches are empty.
        """
        statistics = self.statistics[1]
        return tables.common_schema(
            [s for has_rows, s in statistics if has_rows] or [statistics[0][1]]
        )

    def stream(self, batch: Batch) -> Iterable[Batch]:
        return [tables.conform(batch, self._schema)] if batch.rows else ()

    def finish(self) -> Iterable[Batch]:
        return [Batch.empty(self._schema)] if self.statistics[1] else ()
