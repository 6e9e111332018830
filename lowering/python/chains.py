"""Compiles consecutive steps of a map into one function of a record."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from mrgraph.data.batch import KEY, VALUE
from mrgraph.ir import map as logical
from mrgraph.lowering.python import arguments, iteration, sequences
from mrgraph.lowering.python.builder import STEP
from mrgraph.lowering.python.emitter import Emitter
from mrgraph.lowering.python.errors import Unsupported
from mrgraph.lowering.python.frames import Consumer, Frame
from mrgraph.lowering.python.outputs import emit_row, shape_of
from mrgraph.lowering.python.programs import Outputs, Program, make_program
from mrgraph.lowering.python.value_types import (
    NEVER,
    Sequence as SequenceType,
    Tuple,
    Value,
    is_data,
    is_mutable,
    tuple_of,
)

# A tuple is taken to have one length if this many samples agree, and it is no longer than this.
_MIN_SAMPLES, _MAX_FIXED_LENGTH = 16, 16


def compile_chain(
    steps: Sequence[logical.Step],
    names: tuple[str, ...],
    samples: list[Any],
    results: Mapping[int, list[Any]],
    splits_tuples: bool,
    max_seconds: float,
) -> Program:
    """Returns a program whose output has the columns `names`.

    `results` has samples of what some of the steps have given in the interpreter. With
    `splits_tuples`, the items of tuples become columns too. It raises OutOfTime if compiling
    would take over `max_seconds`.
    """

    def emit(e: Emitter, record: Value, outputs: Outputs) -> None:
        e.max_seconds, outputs.splits_tuples = max_seconds, splits_tuples
        # These shapes stay if no record can reach the end.
        outputs.shapes = {name: shape_of(NEVER, False, outputs.kinds) for name in names}
        _Chain(e, steps, names, results, outputs).run(0, record)

    return make_program([getattr(step, "fn", None) for step in steps], samples, emit)


class _Chain:
    """Each step's code is placed inside the loops of the steps before it."""

    def __init__(
        self,
        e: Emitter,
        steps: Sequence[logical.Step],
        names: tuple[str, ...],
        results: Mapping[int, list[Any]],
        outputs: Outputs,
    ) -> None:
        self._e, self._steps, self._names, self._results = e, steps, names, results
        self._outputs = outputs
        self._functions = [n for n, s in enumerate(steps) if isinstance(s, logical.FunctionStep)]

    def run(self, position: int, record: Value) -> None:
        """Emits the steps from `position` on."""
        if position == len(self._steps):
            self._output(record)
        elif position in self._e.hints.buffered_steps:
            self._run_step_by_step(position, record)
        else:
            self._run_step(position, record, functools.partial(self.run, position + 1))

    def _run_step_by_step(self, position: int, record: Value) -> None:
        """Finishes each step for all items before the next begins, as the interpreter does.

        This shows if one list is yielded twice, or is changed after it has been yielded.
        """
        e, items = self._e, tuple_of([record])
        for later in range(position, len(self._steps)):
            with e.at(later):
                results = sequences.new_list(e)
                append = functools.partial(sequences.append, e, results)
                e.iterate(items, functools.partial(self._run_step, later, consume=append))
            items = results
        with e.at("output", frame := Frame(next(e.serial_numbers), e.site, None)):
            frame.step = self._functions[-1]
            e.iterate(items, self._output)

    def _run_step(self, position: int, record: Value, consume: Consumer) -> None:
        e, step = self._e, self._steps[position]
        frame = Frame(next(e.serial_numbers), e.site, None)
        # A step without a function of its own counts as a part of the function before it.
        frame.step = max((n for n in self._functions if n <= position), default=self._functions[0])

        def mark() -> None:
            e.store_word(frame.step, "%context", STEP)

        def give(value: Value) -> None:
            if position in self._results:
                value = self._narrowed(value, self._results[position])
            consume(value)

        def give_item(item: Value) -> None:
            buffered = e.hints.buffered_steps
            if min(buffered, default=position + 1) > position and is_mutable(item.type):
                buffered.add(position)
                e.hints.has_changed = True
            give(item)
            mark()

        with e.at(("step", position), frame):
            mark()
            if isinstance(step, logical.SplitWords):
                e.iterate(e.apply(str.split, record), give_item)
            elif not isinstance(step, logical.FunctionStep):
                give(tuple_of(_pair(e, record)) if isinstance(step, logical.AsPairs) else record)
            elif isinstance(step, logical.FilterRecords):
                self._filter(position, record, give)
            elif isinstance(step, logical.FlatApply):
                e.iterate(self._call(position, record), give_item)
            elif isinstance(step, logical.StarApply):
                give(arguments.call_with_sequence(e, self._function(position), record, {}))
            elif isinstance(step, logical.ApplyValues):
                key, value = _pair(e, record)
                give(tuple_of([key, self._call(position, value)]))
            else:
                result = self._call(position, record)
                give(tuple_of([result, record]) if isinstance(step, logical.KeyBy) else result)

    def _filter(self, position: int, record: Value, consume: Consumer) -> None:
        """The function is emitted for each type of record, so that it can rule some types out."""
        e, done = self._e, self._e.join()

        def test(value: Value) -> Value:
            e.jump_if(e.negate(e.truth(self._call(position, value))), done)
            return value

        e.run_into(done, lambda: consume(e.dispatch(record, test)))
        e.land(done)

    def _function(self, position: int) -> Value:
        return self._e.value_of(self._e.captures.function(position))

    def _call(self, position: int, record: Value) -> Value:
        return self._e.call_value(self._function(position), [record], {})

    def _narrowed(self, value: Value, samples: list[Any], is_item: bool = False) -> Value:
        """Fixes the length of a tuple, and the types of its items, to those of the samples."""
        e, type, classes = self._e, value.type, {s.__class__ for s in samples}
        if len(samples) < _MIN_SAMPLES:
            return value
        if is_item and len(type.alternatives) > 1 and classes <= {t.cls for t in type.alternatives}:
            return e.dispatch(value, lambda v: v if v.type.cls in classes else e.fall_back())
        if (
            classes != {tuple}
            or type.cls is not tuple
            or len(lengths := set(map(len, samples))) > 1
        ):
            return value
        (length,), is_sequence = lengths, isinstance(type, SequenceType)
        if length > _MAX_FIXED_LENGTH or (isinstance(type, Tuple) and length != len(type.items)):
            return value
        self._outputs.speculates |= is_sequence
        items = iteration.unpack(e, value, length)
        columns = zip(items, zip(*samples, strict=True), strict=True)
        return tuple_of([self._narrowed(item, list(seen), is_sequence) for item, seen in columns])

    def _output(self, record: Value) -> None:
        e, outputs, names = self._e, self._outputs, self._names
        if not is_data(record.type):
            raise Unsupported("returns a function, an iterator or another object")
        values = record.items if names == (KEY, VALUE) else [record]
        values = [
            e.for_cell(e.hints.cell("output", n), v) for n, v in zip(names, values, strict=True)
        ]
        splits = outputs.splits_tuples
        outputs.kinds = []
        outputs.shapes = {
            n: shape_of(v.type, splits, outputs.kinds) for n, v in zip(names, values, strict=True)
        }
        emit_row(e, values, list(outputs.shapes.values()))


def _pair(e: Emitter, record: Value) -> list[Value]:
    def emit(value: Value) -> Value:
        if not isinstance(value.type, Tuple | SequenceType):
            e.refuse("gives a {} where a (key, value) pair is needed", value)
        return tuple_of(iteration.unpack(e, value, 2))

    return e.dispatch(record, emit).items
