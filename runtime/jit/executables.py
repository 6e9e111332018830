"""Compiles programs, keeps them for later runs, and binds them to a run's captured values."""

import gc
import importlib.util
import operator
import sys
import traceback
from collections.abc import Callable, Sequence
from enum import IntEnum
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from mrgraph._kernels import jit as kernel
from mrgraph.data.batch import BATCH_ROWS
from mrgraph.ir.identity import functions_of
from mrgraph.lazy_imports import gc_paused
from mrgraph.lowering.python.errors import OutOfTime, Unsupported
from mrgraph.lowering.python.naming import is_library
from mrgraph.lowering.python.obstacles import changes_nothing, first_obstacle
from mrgraph.lowering.python.programs import Program
from mrgraph.lowering.python.value_types import Type
from mrgraph.lowering.rules.scan import Scan
from mrgraph.lowering.rules.sources import FromLocal
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.jit.tiers import NotCompiled, Profile
from mrgraph.runtime.memory.budget import MemoryReservation

# The numbers are those in `kernels/jit_runner.cpp`.
Pause = IntEnum("Pause", "FINISHED BETWEEN_RECORDS OUTPUT_FULL WITHIN_RECORD FELL_BACK", start=0)

COMPILER_FAULT = "the compiler failed"
_COMPILER_FAULTS = (
    AssertionError,
    AttributeError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)
_MAX_EXECUTABLES = 8
# A record whose values outgrow its part of the arena falls back.
_MIN_RECORD_BYTES, _MAX_RECORD_BYTES = 1 << 18, 1 << 26
# Captured values of up to this size are copied again for every batch, in case they have changed.
_SMALL_CAPTURE_BYTES = 1 << 14
# Compiled recursion falls back this far short of Python's limit, for the frames of the engine.
_SPARE_FRAMES = 150


class Executable(NamedTuple):
    program: Program
    machine_code: Any


def check_functions(functions: Sequence[Any]) -> None:
    """Raises NotCompiled for an obstacle that shows without any record. None is no function."""
    if not importlib.util.find_spec("llvmlite"):
        raise NotCompiled("llvmlite is not installed")
    for position, function in enumerate(functions):
        if function is not None and (obstacle := first_obstacle(function)):
            raise NotCompiled(obstacle, position)


def compiled(
    make_program: Callable[[], Program], functions: Sequence[Any], profile: Profile
) -> Executable:
    """Returns new machine code, which later runs can use too, or raises NotCompiled."""
    with gc_paused():
        outcome = _try_compiling(make_program, functions)
        # The compiler's objects form cycles, which refer to records and captured values.
        gc.collect(0)
    if outcome is not None:
        profile.seconds = 0.0
    if not isinstance(outcome, Executable):
        raise NotCompiled(*outcome) if outcome else OutOfTime
    profile.executables = [outcome, *profile.executables][:_MAX_EXECUTABLES]
    return outcome


def _try_compiling(
    make_program: Callable[[], Program], functions: Sequence[Any]
) -> Executable | tuple[str, int | None] | None:
    """Returns the executable, or the arguments of NotCompiled, or None if time has run out."""
    try:
        program = make_program()
        from mrgraph.runtime.jit.machine_code import machine_code

        return Executable(program, machine_code(program.code))
    except OutOfTime:
        return None
    except Unsupported as error:
        function = functions[error.step or 0]
        if isinstance(function, FunctionType) and not is_library(function, function):
            error.place = error.place or f"line {function.__code__.co_firstlineno}"
        return str(error), error.step
    except (ImportError, OSError) as error:
        return f"llvmlite cannot be loaded: {error}", None
    except _COMPILER_FAULTS as error:
        # A fault in the compiler must not cost the user a job that the interpreter can run.
        return f"{COMPILER_FAULT}: {error!r:.200}", None


class BoundProgram:
    """An executable with this run's captured values, and the runner that holds a copy of them."""

    def __init__(self, executable: Executable, functions: Sequence[Any], env: Environment) -> None:
        self.program, self._executable = executable.program, executable
        self._functions, self._env = functions, env
        self._reservation = MemoryReservation(env.budget)
        self._record_bytes = min(max(env.budget.memory // 16, _MIN_RECORD_BYTES), _MAX_RECORD_BYTES)
        self._capture_room = 1 << 20
        self._captured: list[Any] | None = None
        self._suspects: list[Any] | None = None
        self.runner = self._new_runner()

    def _new_runner(self) -> kernel.Runner:
        program, batch_bytes = self.program, self._env.batch_bytes
        kinds = "".join(program.outputs.kinds)
        depth = _SPARE_FRAMES + sum(1 for _ in traceback.walk_stack(None))
        return kernel.Runner(
            self._executable.machine_code.address,
            program.descriptors,
            program.constants,
            kinds,
            self._capture_room + self._record_bytes,
            max(1, min(BATCH_ROWS, batch_bytes // (8 * len(kinds) or 1))),
            batch_bytes,
            (sys.getrecursionlimit() - depth) // program.frames_per_call,
        )

    def refresh(self, may_have_changed: bool = False) -> bool:
        """Copies the captured values if they may have changed. Returns whether the code fits."""
        values = self.program.bindings.read(self._functions)
        if values is None:
            return False
        if self._captured is not None and all(map(operator.is_, self._captured, values)):
            is_small = not self._reservation.size
            if not values or not (is_small or may_have_changed or self._may_be_changed()):
                return True
        self._captured = None
        while (
            size := self.runner.capture(values, self.program.captured_types, self._record_bytes)
        ) < -1:
            if self._capture_room >= self._reservation.allowance:
                raise NotCompiled("its captured values do not fit in the memory budget")
            self._capture_room = min(16 * self._capture_room, self._reservation.allowance)
            self.runner = self._new_runner()
        if size < 0:
            return False
        self._reservation.resize(size if size > _SMALL_CAPTURE_BYTES else 0)
        self._captured = values
        return True

    def _may_be_changed(self) -> bool:
        """Returns whether any code runs between batches that is not known to change nothing."""
        if self._suspects is None:
            ops = [op for op in self._env.running if not isinstance(op, Scan)]
            own = set(map(id, self._functions))
            self._suspects = [op for op in ops if isinstance(op, FromLocal)] + [
                function
                for op in ops
                for function in functions_of(op)
                if id(function) not in own and not changes_nothing(function)
            ]
        pure = {key for (key, _), status in self._env.functions.items() if status.is_pure}
        return not pure.issuperset(map(id, self._suspects))

    @property
    def captures_mutable_values(self) -> bool:
        """Whether a side effect could change what the code reads: a container, or an attribute."""
        is_immutable = all(type(v) in (int, float, bool, str, bytes) for v in self._captured or ())
        return not is_immutable or self.program.reads_attributes

    def fits(self, values: list[Any], type: Type) -> bool:
        words = np.empty(len(values) * len(type.parts), np.uint64)
        return self.runner.unbox_rows(values, self.program.type_numbers[type], words, words[:0])

    def resume(self) -> Pause:
        """Runs until there is something to do. Python handles signals and threads meanwhile."""
        while (pause := self.runner.resume()) == Pause.WITHIN_RECORD:
            pass
        return Pause(pause)

    def close(self) -> None:
        self._reservation.release()


def bound(executable: Executable, functions: Sequence[Any], env: Environment) -> BoundProgram:
    """Binds an executable that has just been made for these functions."""
    program = BoundProgram(executable, functions, env)
    if not program.refresh():
        raise NotCompiled("captures an integer of more than 64 bits, or text that is not Unicode")
    return program


def cached(
    profile: Profile,
    functions: Sequence[Any],
    env: Environment,
    accepts: Callable[[BoundProgram], bool],
) -> BoundProgram | None:
    """Returns a program of an earlier run that fits these functions, and that `accepts` takes."""
    for executable in profile.executables:
        program = BoundProgram(executable, functions, env)
        if program.refresh() and accepts(program):
            return program
        program.close()
    return None
