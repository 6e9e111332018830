"""Runs a combiner's function as machine code."""

import copy
from typing import Any

from mrgraph.data import columns
from mrgraph.data.columns import Column
from mrgraph.data.record_notes import note_record
from mrgraph.functions.accumulators.base import RowGroups
from mrgraph.lowering.python.folds import compile_fold
from mrgraph.lowering.python.value_types import NEVER, Type
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.function_status import FunctionStatus
from mrgraph.runtime.jit import executables
from mrgraph.runtime.jit.executables import BoundProgram, Pause
from mrgraph.runtime.jit.inputs import Reading, sample_rows
from mrgraph.runtime.jit.native_states import NativeStates as NativeStates, layout_of
from mrgraph.runtime.jit.tiers import NotCompiled, Profile

_SAMPLE_ROWS = 256
_MAX_COMPILATIONS = 5
# A state's text is copied whenever it changes, where the interpreter may only refer to it.
_MAX_TEXT_BYTES_PER_ROW = 2048
# The interpreter takes over once this many rows, and this share of them, have fallen back.
_MIN_FALLBACKS, _MAX_FALLBACK_SHARE = 1000, 1 / 50


class CompiledFold:
    """The methods that choose a program raise NotCompiled if the function cannot be compiled."""

    def __init__(
        self, functions: list[Any], status: FunctionStatus, profile: Profile, env: Environment
    ) -> None:
        self._functions, self._status, self._profile, self._env = functions, status, profile, env
        # Until this is true, only the programs of earlier Runs and other operators are used.
        self.may_compile = False
        self._bound: BoundProgram | None = None
        self._tried: Any = None
        self._samples: list[Any] = []
        self._compilations = self._rows = self._fallbacks = 0
        self._has_misfit = False
        # The reason why the interpreter must take over, once there is one.
        self._failure = ""
        self._reading: tuple[Any, Reading] | None = None

    @property
    def may_choose(self) -> bool:
        """Whether another search for a program could find one."""
        return self.may_compile or self._tried is not self._profile.executables

    def takes(self, states: NativeStates | None, values: Column) -> bool:
        """Returns whether the present program can fold these values into these states."""
        if self._failure:
            raise NotCompiled(self._failure)
        bound = self._bound
        if not bound or not states or self._has_misfit:
            return False
        is_alike = layout_of(bound.program.outputs.state) == states.layout
        return is_alike and self._read(values).fits and bound.refresh()

    def native_states(
        self, states: list[Any], values: Column, earlier: NativeStates | None
    ) -> NativeStates | None:
        """Chooses a program for these states and values, and returns the states in its form."""
        samples = columns.to_list(columns.take(values, sample_rows([values], _SAMPLE_ROWS)))
        if not self.choose(states, samples, earlier):
            self._tried = self._profile.executables
            return None
        assert self._bound
        native = NativeStates(self._bound)
        if not native.store(0, states):
            raise NotCompiled("has integers of more than 64 bits, or very large values, as states")
        return native

    def choose(self, states: list[Any], values: list[Any], earlier: NativeStates | None) -> bool:
        """Finds or compiles a program, and returns whether there is one."""

        def accepts(bound: BoundProgram) -> bool:
            program = bound.program
            return bound.fits(values, program.input_type) and bound.fits(
                states, program.outputs.state
            )

        def is_alike(bound: BoundProgram) -> bool:
            return bool(earlier and layout_of(bound.program.outputs.state) == earlier.layout)

        def cached(test: Any) -> BoundProgram | None:
            return executables.cached(self._profile, self._functions, self._env, test)

        if self._bound:
            self._bound.close()
        self._reading, self._has_misfit = None, False
        self._bound = cached(lambda bound: (not earlier or is_alike(bound)) and accepts(bound))
        if not self._bound and self.may_compile:
            self._compile(states, values, earlier.type if earlier else NEVER)
            assert self._bound
            if not self._bound.fits(values[:1], self._bound.program.input_type):
                raise NotCompiled("gets integers of more than 64 bits, or very large values")
        if self._bound:
            self._status.compiled, self._status.reason = True, None
        return bool(self._bound)

    def _compile(self, states: list[Any], values: list[Any], earlier: Type) -> None:
        self._compilations += 1
        if self._compilations > _MAX_COMPILATIONS:
            raise NotCompiled("the types of its values keep changing")
        executables.check_functions(self._functions[:2])
        self._samples += values
        executable = executables.compiled(
            lambda: compile_fold(self._functions, self._samples, states, earlier),
            self._functions,
            self._profile,
        )
        self._bound = executables.bound(executable, self._functions, self._env)

    def close(self) -> None:
        if self._bound:
            self._bound.close()
        self._bound, self._reading, self._samples = None, None, []

    def _read(self, values: Column) -> Reading:
        assert self._bound
        if not self._reading or self._reading[0] is not values:
            self._reading = values, Reading(self._bound.program, values)
        return self._reading[1]

    def fold(
        self, states: NativeStates, rows: RowGroups, values: Column, row: int
    ) -> tuple[int, tuple[int, Any] | None]:
        """Folds the rows from `row` on, and returns where it stopped.

        It stops at a value that it cannot read, or after a result that the states cannot hold. It
        then also returns that group and result.
        """
        assert self._bound
        bound, reading, self._reading = self._bound, self._read(values), None
        runner, full_at = bound.runner, -1
        self._status.is_pure = not bound.program.may_have_effects
        self._rows += len(values) - row
        runner.start(reading.leaves, reading.record, len(values), True)
        try:
            while row < len(values):
                runner.fold(
                    states.words.flat(rows.group_count),
                    states.type_number,
                    states.text,
                    rows.groups,
                    states.count,
                    row,
                )
                while (pause := bound.resume()) is Pause.BETWEEN_RECORDS:
                    pass
                states.count, row = runner.group_count, runner.row
                if pause is Pause.FINISHED:
                    break
                if runner.is_text_full:
                    states.make_room(must_grow=row == full_at)
                    full_at = row
                    if states.moved_bytes > _MAX_TEXT_BYTES_PER_ROW * (self._rows + _MIN_FALLBACKS):
                        self._failure = "it is no faster when compiled"
                        return row, None
                    continue
                if runner.was_reading:
                    self._has_misfit = True
                    return row, None
                self._status.fallbacks += 1
                self._fallbacks += 1
                is_frequent = self._fallbacks > max(
                    _MIN_FALLBACKS, _MAX_FALLBACK_SHARE * self._rows
                )
                # Only the interpreter's accumulator knows what `min` and `max` make of NaN.
                if is_frequent or any(self._functions[0] is extreme for extreme in (min, max)):
                    self._failure = "too many of its values had to be redone by the interpreter"
                    return row, None
                group = int(rows.groups[row])
                result = self._redo(states, group, columns.to_list(values[row : row + 1])[0])
                row += 1
                if not states.store(group, [result]):
                    return row, (group, result)
                if bound.program.may_have_effects and bound.captures_mutable_values:
                    self._has_misfit = True  # The captured values are then read again.
                    break
            return row, None
        finally:
            runner.finish()

    def _redo(self, states: NativeStates, group: int, value: Any) -> Any:
        function, _, *initial = self._functions
        is_new = group == states.count
        if is_new and not initial:
            return value
        state = copy.deepcopy(initial[0]) if is_new else states.objects(group, group + 1)[0]
        try:
            return function(state, value)
        except Exception as error:
            note_record(error, value)
            raise
