"""Maps. Each step becomes a function from one batch to the batches that it gives."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import pyarrow as pa

from mrgraph._kernels.columns import apply_and_unzip
from mrgraph._kernels.text import split_words
from mrgraph.data import columns, rows, tables
from mrgraph.data.batch import ITEM, KEY, VALUE, Batch
from mrgraph.ir import map as logical
from mrgraph.ir.expr import Col
from mrgraph.lowering.rules import map as physical
from mrgraph.runtime.algorithms.batch_sizer import BatchSizer
from mrgraph.runtime.algorithms.evaluation import evaluate, filtered
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.operators.base import Operator
from mrgraph.runtime.operators.errors import with_origin

Transform = Callable[[Batch], Iterable[Batch]]

# Text of this size splits into a batch of words that stays in cache.
_SPLIT_BYTES = 1 << 18


class Map(Operator[physical.Map]):
    def __init__(self, op: physical.Map, env: Environment) -> None:
        super().__init__(op, env)
        self._transforms = [self._compile(number, step) for number, step in enumerate(op.steps)]

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        return self._run(0, batch)

    def finish(self) -> Iterator[Batch]:
        """Declared types reach the next steps even where a function was never called."""
        for number, step in enumerate(self.op.steps):
            if isinstance(step, logical.ApplyBatches | logical.ToTable) and step.schema is not None:
                yield from self._run(number + 1, Batch.empty(step.schema))

    def close(self) -> None:
        self._transforms.clear()

    def _run(self, number: int, batch: Batch) -> Iterator[Batch]:
        if number == len(self._transforms):
            yield batch
            return
        try:
            for made in self._transforms[number](batch):
                yield from self._run(number + 1, made)
        except GeneratorExit:
            raise
        except BaseException as error:
            raise with_origin(self.op.steps[number].origin, error) from None

    def _compile(self, number: int, step: logical.Step) -> Transform:
        sizer = BatchSizer(self.env.batch_bytes)
        following = next(iter(self.op.steps[number + 1 : number + 2]), None)

        # Comprehensions, as the built-in `map` would take a StopIteration for the end.
        def each(fn: Callable[[list[Any]], list[Any]]) -> Transform:
            return lambda batch: map(Batch.of_records, sizer.apply(fn, batch.records()))

        match step:
            case logical.Apply(fn=fn) if isinstance(following, logical.AsPairs):
                return lambda batch: _apply_to_pairs(fn, batch, sizer)
            case logical.Apply(fn=fn):
                return each(lambda records: [fn(record) for record in records])
            case logical.StarApply(fn=fn):
                return each(lambda records: [fn(*record) for record in records])
            case logical.FilterRecords(fn=fn):
                return each(lambda records: [record for record in records if fn(record)])
            case logical.FlatApply(fn=fn):
                return lambda batch: _flat_apply(fn, batch, sizer)
            case logical.SplitWords():
                return lambda batch: _split_words(batch, sizer)
            case logical.ApplyValues(fn=fn):
                return lambda batch: _derive(fn, batch.as_pairs(), VALUE, VALUE, sizer)
            case logical.KeyBy(fn=fn):
                return lambda batch: _derive(fn, _both(_items(batch)), VALUE, KEY, sizer)
            case logical.AsPairs():
                return lambda batch: [batch.as_pairs()]
            case logical.AsItems():
                return lambda batch: [Batch.of_records(columns.pack(_items(batch)))]
            case logical.AsKeys():
                return lambda batch: [Batch({KEY: columns.pack(_items(batch))})]
            case logical.SelectColumn(column=name):
                return lambda batch: [Batch.of_records(batch[name])]
            case logical.ToTable(names=names, schema=schema):
                return lambda b: [tables.from_user(rows.fields(b, names), schema)] if b.rows else ()
            case logical.ToBag():
                return lambda batch: (
                    Batch.of_records(rows.named_tuples(piece))
                    for piece in batch.pieces(self.env.batch_bytes // 8)
                )
            case logical.Project():
                return lambda batch: [_project(step, batch)]
            case logical.Rename():
                return lambda batch: [_rename(step, batch)]
            case logical.CastToSchema(schema=schema):
                return lambda batch: [tables.conform(batch, schema)]
            case logical.Filter():
                return lambda batch: [filtered(step.condition, batch)]
            case logical.ApplyBatches():
                return lambda batch: self._apply_batches(number, step, batch)
        raise NotImplementedError(step.label())

    def _apply_batches(
        self, number: int, step: logical.ApplyBatches, batch: Batch
    ) -> Iterable[Batch]:
        """The function never sees an empty batch, and the types of one it gives are ignored."""
        if not batch.rows:
            return ()
        made = tables.from_user(step.fn(tables.to_user(batch, step.format)), step.schema)
        if not made.rows:
            return ()
        if step.schema is None:
            schema = made.schema
            tables.check_same_columns(
                self.schemas.setdefault((number, step.origin), schema), schema
            )
        return made.pieces(8 * self.env.batch_bytes)


class MapPartitions(Operator[physical.MapPartitions]):
    def pull(self, batches: Iterator[Batch]) -> Iterable[Batch]:
        made = self.op.fn(chain.from_iterable(batch.records() for batch in batches))
        return map(Batch.of_records, BatchSizer(self.env.batch_bytes).drain(made))


def _items(batch: Batch) -> columns.Column:
    return batch[ITEM] if ITEM in batch.columns else batch.records()


def _both(column: columns.Column) -> Batch:
    return Batch({KEY: column, VALUE: column})


def _apply_to_pairs(fn: Callable[[Any], Any], batch: Batch, sizer: BatchSizer) -> Iterator[Batch]:
    keys: list[Any] = []
    for values in sizer.apply(lambda some: apply_and_unzip(fn, some, keys), batch.records()):
        pairs = Batch({KEY: keys.copy(), VALUE: values}).packed()
        keys.clear()
        yield pairs


def _flat_apply(fn: Callable[[Any], Any], batch: Batch, sizer: BatchSizer) -> Iterable[Batch]:
    return map(Batch.of_records, sizer.drain(chain.from_iterable(fn(r) for r in batch.records())))


def _split_words(batch: Batch, sizer: BatchSizer) -> Iterator[Batch]:
    lines = columns.pack(_items(batch))
    if isinstance(lines, list) or lines.type != pa.string() or lines.null_count:
        yield from _flat_apply(str.split, batch, sizer)
        return
    for piece in Batch.of_records(lines).pieces(_SPLIT_BYTES):
        offsets, data = split_words(piece[ITEM])
        yield Batch.of_records(columns.from_buffers(pa.string(), len(offsets) - 1, offsets, data))


def _derive(
    fn: Callable[[Any], Any], pairs: Batch, source: str, target: str, sizer: BatchSizer
) -> Iterator[Batch]:
    """Pairs with the column `target` made from the column `source`."""
    start = 0
    for made in sizer.apply(lambda some: [fn(v) for v in some], columns.to_list(pairs[source])):
        part = pairs.slice(start, start + len(made))
        yield Batch(part.columns | {target: made}).packed()
        start += len(made)


def _project(step: logical.Project, batch: Batch) -> Batch:
    made = dict(batch.columns) if step.keeps_others else {}
    for name, expr in step.outputs:
        if isinstance(expr, Col):
            made[name] = batch[expr.name]
        else:
            made[name] = evaluate(expr, batch)
    return Batch(made, batch.rows)


def _rename(step: logical.Rename, batch: Batch) -> Batch:
    renames = dict(step.pairs)
    batch.select(renames)
    return Batch.from_arrow(
        batch.to_arrow().rename_columns([renames.get(n, n) for n in batch.columns])
    )
