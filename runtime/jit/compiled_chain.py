"""Runs a chain as machine code, and compiles it again if the records' types change."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from mrgraph.data.batch import ITEM, KEY, VALUE, Batch
from mrgraph.ir import map as logical
from mrgraph.lowering.python.chains import compile_chain
from mrgraph.lowering.python.errors import OutOfTime
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.function_status import FunctionStatus
from mrgraph.runtime.jit import executables
from mrgraph.runtime.jit.executables import BoundProgram, Pause
from mrgraph.runtime.jit.inputs import Reading, objects_of, sample_rows, source_of
from mrgraph.runtime.jit.redo import Fallback, spliced
from mrgraph.runtime.jit.results import column_of
from mrgraph.runtime.jit.tiers import NotCompiled, Profile
from mrgraph.runtime.operator_error import with_origin

_SAMPLE_ROWS = 1024
_SAMPLE_BYTES = 1 << 18
_MAX_COMPILATIONS = 5
_MAX_RUN_SECONDS = 0.05
# A chain is compiled again once this share of the records since the last time has fallen back for
# a reason that new code could remove.
_MAX_MISFIT_SHARE = 1 / 200


def _output_names(steps: Sequence[logical.Step]) -> tuple[str, ...]:
    if isinstance(steps[-1], logical.AsPairs | logical.ApplyValues | logical.KeyBy):
        return KEY, VALUE
    return (KEY,) if isinstance(steps[-1], logical.AsKeys) else (ITEM,)


class CompiledChain:
    """The methods that choose a program raise NotCompiled if there is none."""

    def __init__(
        self,
        steps: Sequence[logical.Step],
        statuses: Mapping[int, FunctionStatus],
        profile: Profile,
        splits_tuples: bool,
        env: Environment,
    ) -> None:
        self._steps, self._statuses, self._profile, self._env = steps, statuses, profile, env
        self._splits_tuples = splits_tuples
        self._functions = [getattr(step, "fn", None) for step in steps]
        self._is_table = isinstance(steps[0], logical.ToBag)
        self._bound: BoundProgram | None = None
        self._reading: tuple[Batch, Reading] | None = None
        self._samples: list[Any] = []
        self._compilations = self._rows = self._misfits = 0
        self._has_redone = False
        # The records that have fallen back, and the rows of its batch that the last `run` took.
        self.fallbacks = self.rows_taken = 0

    def start(self, batch: Batch, results: Mapping[int, list[Any]], max_seconds: float) -> bool:
        """Chooses a program for a batch's types. Returns whether there is one.

        It compiles one only if that takes at most `max_seconds`.
        """
        self._add_samples(batch)

        def accepts(bound: BoundProgram) -> bool:
            program = bound.program
            is_alike = program.outputs.splits_tuples == self._splits_tuples
            return is_alike and bound.fits(self._samples, program.input_type)

        self._bound = executables.cached(self._profile, self._functions, self._env, accepts)
        if not self._bound and max_seconds:
            with contextlib.suppress(OutOfTime):
                self._compile(results, max_seconds)
        return bool(self._bound)

    @property
    def may_adapt(self) -> bool:
        """Whether the next batch will get new code, for the records that have fallen back."""
        has_misfits = self._misfits > _MAX_MISFIT_SHARE * self._rows
        return has_misfits and self._compilations < _MAX_COMPILATIONS

    def adapt(self, batch: Batch) -> None:
        """Makes sure that the program fits the captured values, and if possible the next batch."""
        assert self._bound
        has_redone, self._has_redone = self._has_redone, False
        if not self._bound.refresh(has_redone and self._bound.program.may_have_effects):
            if self._compilations >= _MAX_COMPILATIONS:
                raise NotCompiled("the types of its captured values keep changing")
            self._compile({})
        elif self.may_adapt:
            self._compile({})
        elif self._compilations < _MAX_COMPILATIONS and not self._read(batch).fits:
            self._add_samples(batch)
            self._compile({})

    def close(self) -> None:
        if self._bound:
            self._bound.close()
        self._bound, self._reading, self._samples = None, None, []

    def _records(self, batch: Batch) -> list[Any]:
        try:
            return objects_of(source_of(batch, self._is_table))
        except ValueError as error:
            raise with_origin(self._steps[0].origin, error) from None

    def _add_samples(self, batch: Batch) -> None:
        count = min(_SAMPLE_ROWS, _SAMPLE_BYTES * batch.rows // max(batch.sampled_nbytes, 1) + 1)
        self._samples += self._records(batch.take(sample_rows(list(batch.columns.values()), count)))

    def _compile(self, results: Mapping[int, list[Any]], max_seconds: float = math.inf) -> None:
        executables.check_functions(self._functions)
        names = _output_names(self._steps)
        executable = executables.compiled(
            lambda: compile_chain(
                self._steps, names, self._samples, results, self._splits_tuples, max_seconds
            ),
            self._functions,
            self._profile,
        )
        is_same = self._bound and self._bound.program.code == executable.program.code
        if self._bound:
            self._bound.close()
        self._bound, self._reading = executables.bound(executable, self._functions, self._env), None
        # Records that new code does not help with, such as very large integers, will keep coming.
        self._compilations += 2 if is_same else 1
        self._rows = self._misfits = 0

    def _read(self, batch: Batch) -> Reading:
        assert self._bound
        if not self._reading or self._reading[0] is not batch:
            try:
                reading = Reading(self._bound.program, source_of(batch, self._is_table))
            except ValueError as error:
                raise with_origin(self._steps[0].origin, error) from None
            self._reading = batch, reading
        return self._reading[1]

    def run(self, batch: Batch) -> Iterator[Batch]:
        """Yields the output. It may stop before the end, and `rows_taken` then says where.

        It stops after a redone record that may change a captured value, and if the records are
        slow, so that other ranks can take over the rest.
        """
        assert self._bound
        bound, reading, self._reading = self._bound, self._read(batch), None
        shapes, pause = bound.program.outputs.shapes, Pause.BETWEEN_RECORDS
        for status in self._statuses.values():
            status.is_pure = not bound.program.may_have_effects
        stops = bound.program.may_have_effects and bound.captures_mutable_values
        bound.runner.start(reading.leaves, reading.record, batch.rows, stops)
        deadline = perf_counter() + _MAX_RUN_SECONDS
        try:
            while pause is not Pause.FINISHED:
                pause = bound.resume()
                rows, buffers, notes = bound.runner.take_output()
                output = Batch({n: column_of(s, buffers, rows) for n, s in shapes.items()}, rows)
                del buffers
                if notes:
                    yield from self._redo(batch, output, list(map(Fallback._make, notes)))
                else:
                    yield output
                del output
                if (
                    pause is Pause.BETWEEN_RECORDS
                    and bound.runner.row
                    and perf_counter() > deadline
                ):
                    break
            self.rows_taken = bound.runner.row
            self._rows += self.rows_taken
        finally:
            bound.runner.finish()

    def _redo(self, batch: Batch, output: Batch, fallbacks: list[Fallback]) -> Iterator[Batch]:
        assert self._bound
        records = self._records(batch.take(np.array([f.row for f in fallbacks], np.uint32)))
        first = next(iter(self._statuses.values()))
        for fallback in fallbacks:
            self._statuses.get(fallback.step, first).fallbacks += 1
        self.fallbacks += len(fallbacks)
        self._has_redone = True
        unread = [record for record, f in zip(records, fallbacks, strict=True) if f.step < 0]
        self._misfits += len(fallbacks if self._bound.program.outputs.speculates else unread)
        if (
            len(self._samples) < (self._compilations + 2) * _SAMPLE_ROWS
            and batch.sampled_nbytes < 4096 * batch.rows
        ):
            self._samples += unread[:64]
        return spliced(output, fallbacks, records, self._steps, self._env.batch_bytes)
