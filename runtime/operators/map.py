"""Runs maps. Each step of a map becomes a *transform*: a function from one batch to batches."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from mrgraph._kernels.text import split_words
from mrgraph.data import columns, rows, tables
from mrgraph.data.batch import ITEM, KEY, Batch
from mrgraph.data.markers import Marker
from mrgraph.data.record_notes import NO_RECORD, note_record
from mrgraph.ir import map as logical
from mrgraph.ir.expr import Col
from mrgraph.ir.expr_analysis import columns_of
from mrgraph.ir.reshaping import Drop, Explode
from mrgraph.lowering.rules import map as physical
from mrgraph.runtime import algorithms
from mrgraph.runtime.algorithms.batch_sizer import BatchSizer
from mrgraph.runtime.algorithms.evaluation import Evaluator
from mrgraph.runtime.algorithms.filtering import FilterOutput, Predicate
from mrgraph.runtime.algorithms.inferred_types import InferredTypes
from mrgraph.runtime.algorithms.reshaping import dropped, exploded
from mrgraph.runtime.backlog import WaitingRows
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.jit.step_runs import StepRun, Transform
from mrgraph.runtime.jit.tiered_chain import TieredChain, compilable_runs
from mrgraph.runtime.operators.base import Operator
from mrgraph.runtime.operators.batch_calls import Output, call_on_batch, call_on_items
from mrgraph.runtime.operators.record_calls import record_calls

# Text is split in pieces of at least this size, however small the memory budget is.
_MIN_SPLIT_BYTES = 1 << 18
_BUFFER_PER_SPLIT = 32
_SPACE = re.compile(rb"\s")


class Map(Operator[physical.Map]):
    """Passes each batch through the transforms of its fused steps."""

    takes_encoded = takes_markers = True

    def __init__(self, op: physical.Map, env: Environment) -> None:
        super().__init__(op, env)
        # The positions of the steps that `inferred_types` belong to.
        self._inferring_steps = [
            index
            for index, step in enumerate(op.steps)
            if isinstance(step, logical.ReturnsBatches) and step.infers_types
        ]
        self.inferred_types = [InferredTypes(env.budget) for _ in self._inferring_steps]
        # The rows that each filter holds back, by its position.
        self._filter_outputs: dict[int, FilterOutput] = {}
        self._transforms = [self._transform(index, step) for index, step in enumerate(op.steps)]
        # The runs of steps that may be compiled together, by the position of their first step.
        self._chains = {
            steps.start: TieredChain(op, steps, list(self._transforms), env)
            for steps in compilable_runs(op.steps, 0, len(op.steps))
        }

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        return self.run(0, batch)

    def stop_holding_rows(self, unless_from_large_batch: bool) -> None:
        for output in self._filter_outputs.values():
            output.stop_waiting(unless_from_large_batch)

    def release_inferred(self, index: int) -> Iterator[Batch]:
        position, types = self._inferring_steps[index], self.inferred_types[index]
        for batch in types.release():
            self.schemas[position, self.op.steps[position].origin] = types.schema
            yield from self.run(position + 1, batch)

    def finish(self) -> Iterator[Batch]:
        """Passes on what filters hold, and an empty batch from each step that declares a schema.

        Later steps then learn the column types even if the step's function was never called.
        """
        for index, step in enumerate(self.op.steps):
            if (
                isinstance(step, logical.ReturnsBatches | logical.ToTable)
                and step.schema is not None
            ):
                yield from self.run(index + 1, Batch.empty(step.schema))
            elif index in self._filter_outputs:
                for batch in self._filter_outputs[index].flush():
                    yield from self.run(index + 1, batch)

    def close(self) -> None:
        self._transforms.clear()
        self._filter_outputs.clear()
        for chain in self._chains.values():
            chain.close()
        for types in self.inferred_types:
            types.close()

    def run(self, index: int, batch: Batch) -> Iterator[Batch]:
        """Applies the steps from the position `index` on."""
        steps = self.op.steps
        run = StepRun(steps, self._transforms, self._chains, len(steps), self.feeds_tuple_columns)
        return run.apply(index, batch)

    def _transform(self, index: int, step: logical.Step) -> Transform:
        """Returns the transform for `step`, which is at position `index` in this map."""
        transform = self._transform_of_rows(index, step)
        return lambda b: self._pass_marker(index, b) if isinstance(b, Marker) else transform(b)

    def _pass_marker(self, index: int, marker: Marker) -> Iterable[Batch]:
        """Keeps a marker behind any rows that the step holds back."""
        if index in self._inferring_steps:
            return self.inferred_types[self._inferring_steps.index(index)].add_marker(marker)
        output = self._filter_outputs.get(index)
        return itertools.chain(output.flush() if output else (), [marker])

    def _transform_of_rows(self, index: int, step: logical.Step) -> Transform:
        match step:
            case logical.Project():
                return _projection(step)
            case logical.Filter():
                # Rows that wait until `finish` would come too late for a step that infers types.
                may_wait = all(position < index for position in self._inferring_steps)
                output = FilterOutput(self.env.batch_bytes, may_wait)
                self._filter_outputs[index] = output
                return _filter(step, _columns_read_by(self.op.steps[index + 1 :]), output)
            case logical.FunctionStep() if not isinstance(step, logical.ApplyBatches):
                call = self._calls_on_records(index, step)
                return lambda b: self.env.backlogs[self.op].run(b.plain(), (self.op, index), call)
        transform = self._plain_transform(index, step)
        return lambda batch: transform(batch.plain())

    def _calls_on_records(
        self, index: int, step: logical.FunctionStep
    ) -> Callable[[WaitingRows], Iterable[Batch]]:
        if not isinstance(step, logical.ApplyItems):
            return record_calls(self.op.steps, index, self.env)
        return lambda rows: self._checked(index, call_on_items(step, rows, self.env.batch_bytes))

    def _plain_transform(self, index: int, step: logical.Step) -> Transform:
        """Returns the transform for a step that takes no encoded columns."""
        match step:
            case logical.PickOutcomes(failed=failed):
                return lambda batch: algorithms.outcomes.picked(batch, failed)
            case logical.SplitWords():
                sizer = BatchSizer(self.env.batch_bytes)
                # A block of a file is a little larger than a batch, and is best split in one piece.
                # But its words should take little memory beside the send buffer that they go to.
                max_bytes = min(2 * self.env.batch_bytes, self.env.buffer // _BUFFER_PER_SPLIT)
                max_bytes = max(max_bytes, _MIN_SPLIT_BYTES)
                return lambda batch: _split_words(batch, sizer, max_bytes)
            case logical.AsPairs():
                return lambda batch: [batch.as_pairs()]
            case logical.AsItems():
                return lambda batch: [Batch.of_records(columns.pack(batch.items()))]
            case logical.AsKeys():
                return lambda batch: [Batch({KEY: columns.pack(batch.items())})]
            case logical.SelectColumn(column=name):
                return lambda batch: [Batch.of_records(batch[name])]
            case logical.ToTable(names=names, schema=schema):
                return lambda b: [tables.from_user(rows.fields(b, names), schema)] if b.rows else ()
            case logical.ToBag():
                return lambda batch: (
                    Batch.of_records(rows.named_tuples(piece))
                    for piece in batch.pieces(self.env.batch_bytes // 8)
                )
            case logical.Rename():
                return lambda batch: [_rename(step, batch)]
            case Drop():
                return lambda batch: [dropped(step, batch)]
            case Explode():
                return lambda batch: exploded(step, batch, self.env.batch_bytes)
            case logical.CastToSchema():
                return lambda batch: [self._cast(index, step, batch)]
            case logical.ApplyBatches():
                return lambda batch: self._checked(index, call_on_batch(step, batch))
        raise NotImplementedError(step.label())

    def _cast(self, index: int, step: logical.CastToSchema, batch: Batch) -> Batch:
        """Records the types too, since a rank that had no values may have chosen other ones."""
        batch = tables.conform(batch, step.schema)
        self.schemas[index, step.origin] = batch.schema
        return batch

    def _checked(self, index: int, outputs: Iterable[Output]) -> Iterator[Batch]:
        """Passes on a function's output, and checks that inferred columns match earlier ones."""
        for batch, unchanged in outputs:
            for piece in batch.pieces(8 * self.env.batch_bytes):
                if index not in self._inferring_steps:
                    yield piece
                    continue
                types = self.inferred_types[self._inferring_steps.index(index)]
                for ready in types.add(piece, unchanged):
                    self.schemas[index, self.op.steps[index].origin] = types.schema
                    yield ready


class MapPartitions(Operator[physical.MapPartitions]):
    """Calls a user's function on an iterator over this rank's records, and batches its output."""

    def pull(self, batches: Iterator[Batch]) -> Iterable[Batch]:
        try:
            records = self.op.fn(itertools.chain.from_iterable(b.records() for b in batches))
        except Exception as error:
            note_record(error, NO_RECORD)
            raise
        return map(Batch.of_records, BatchSizer(self.env.batch_bytes).drain(records))


def _split_words(batch: Batch, sizer: BatchSizer, max_bytes: int) -> Iterator[Batch]:
    """Splits lines with the kernel, or with `str.split` unless they are all Arrow strings."""
    lines = columns.pack(batch.items())
    if isinstance(lines, list) or lines.type != pa.string() or lines.null_count:
        yield from map(Batch.of_records, sizer.flat_map(str.split, batch.records()))
        return
    for piece in Batch.of_records(lines).pieces(max_bytes, len(lines)):
        for text in _cut_at_spaces(piece[ITEM]) if piece.rows == 1 else [piece[ITEM]]:
            offsets, data = split_words(text)
            words = columns.from_buffers(pa.string(), len(offsets) - 1, offsets, data)
            yield Batch.of_records(words)


def _cut_at_spaces(line: pa.Array) -> Iterator[pa.Array]:
    """Yields views of one line, which may be very long, without cutting a word."""
    _, offsets, data = line.buffers()
    start, end = np.frombuffer(offsets, np.int32, 2, 4 * line.offset).tolist()
    while start < end:
        space = _SPACE.search(data, start + _MIN_SPLIT_BYTES, end)
        stop = space.start() if space else end
        yield columns.from_buffers(pa.string(), 1, np.array([start, stop], np.int32), data)
        start = stop


def _projection(step: logical.Project) -> Transform:
    outputs = [(name, e if isinstance(e, Col) else Evaluator(e)) for name, e in step.outputs]

    def project(batch: Batch) -> list[Batch]:
        results = dict(batch.columns) if step.keeps_others else {}
        for name, output in outputs:
            results[name] = batch[output.name] if isinstance(output, Col) else output(batch)
        return [Batch(results, batch.rows)]

    return project


def _filter(step: logical.Filter, needed: set[str] | None, output: FilterOutput) -> Transform:
    """Returns a filter that copies only the `needed` columns, or all of them if that is None."""
    predicate = Predicate(step.condition)

    def apply(batch: Batch) -> Iterator[Batch]:
        rows = predicate.matching_rows(batch)
        # A column that a later step lacks must be reported along with all those that there are.
        if needed is not None and needed.issubset(batch.columns):
            batch = batch.select(filter(needed.__contains__, batch.columns))
        return output.add(batch, rows)

    return apply


def _columns_read_by(steps: Sequence[logical.Step]) -> set[str] | None:
    """Returns the input columns that decide the output of some steps, or None if all may."""
    read: set[str] = set()
    computed: set[str] = set()
    for step in steps:
        if isinstance(step, logical.Filter):
            read |= columns_of(step.condition) - computed
        elif isinstance(step, logical.Project):
            read |= set().union(*(columns_of(expr) for _, expr in step.outputs)) - computed
            if not step.keeps_others:
                return read
            computed.update(dict(step.outputs))
        else:
            break
    return None


def _rename(step: logical.Rename, batch: Batch) -> Batch:
    renames = dict(step.pairs)
    batch.select(renames)  # This raises KeyError if a column is missing.
    return Batch.from_arrow(
        batch.to_arrow().rename_columns([renames.get(n, n) for n in batch.columns])
    )
