"""Runs a combiner's function in the interpreter, and as machine code once it is hot."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph.data import columns
from mrgraph.data.columns import Column
from mrgraph.functions.accumulators.base import Accumulator, RowGroups
from mrgraph.ir.aggregates import Aggregation, Fold, FoldFrom
from mrgraph.lowering.rules.combine import Combining
from mrgraph.runtime import jit
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.jit.tiers import NotCompiled, Tier, refuse, status_of

# This is a few times what compiling a fold takes.
_SECONDS_TO_COMPILE = 0.04
# The types of values for which a kernel does the work of `min` and `max`.
_KERNEL_TYPES = (pa.int64(), pa.float64(), pa.string(), pa.binary())


class FoldFunction:
    """One function of a fold, in one operator. It outlives the tables that it fills."""

    def __init__(self, functions: list[Any], op: Combining, env: Environment) -> None:
        """`functions` is as `compile_fold` takes it."""
        self.functions, self.env = functions, env
        is_users = functions[1] or op.origin.verb not in ("min", "max")
        self.status = status_of(functions[1] or functions[0], op.origin, env, is_listed=is_users)
        self.tier = Tier(("fold", len(functions)), functions[:2], op, env, _SECONDS_TO_COMPILE)
        self.is_refused = env.settings.compile == "off"
        self._compiled: jit.compiled_fold.CompiledFold | None = None

    def compiled(self) -> jit.compiled_fold.CompiledFold | None:
        """Returns the compiled form, if this is a time to try it."""
        if self.is_refused:
            return None
        if self._compiled and self._compiled.may_compile:
            return self._compiled
        is_hot = self.tier.is_hot()
        if not self._compiled and (is_hot or self.tier.profile.executables):
            self._compiled = jit.compiled_fold.CompiledFold(
                self.functions, self.status, self.tier.profile, self.env
            )
        if self._compiled:
            self._compiled.may_compile = is_hot
        return self._compiled

    def close(self) -> None:
        if self._compiled:
            self._compiled.close()


class Accumulators:
    """Makes the accumulators of one operator's aggregates."""

    def __init__(self, op: Combining, env: Environment) -> None:
        self._garbage = env.settings.garbage
        # For each fold, the function that adds a value and the one that merges a partial state.
        self._folds: dict[Aggregation, tuple[FoldFunction, FoldFunction]] = {}
        for _, aggregate in op.aggregates:
            if isinstance(aggregate, Fold) and aggregate.fn is not operator.add:
                function = FoldFunction([aggregate.fn, aggregate.key], op, env)
                self._folds[aggregate] = function, function
            elif isinstance(aggregate, FoldFrom):
                adding = FoldFunction([aggregate.binop, None, *aggregate.initial], op, env)
                self._folds[aggregate] = adding, FoldFunction([aggregate.combine, None], op, env)

    def new(self, aggregate: Aggregation) -> Accumulator:
        functions = self._folds.get(aggregate)
        if not functions or all(function.is_refused for function in functions):
            return aggregate.accumulator(self._garbage)
        return TieredFold(aggregate, self._garbage, *functions)

    def close(self) -> None:
        for functions in self._folds.values():
            for function in functions:
                function.close()


class TieredFold(Accumulator):
    """Keeps the states in the interpreter's accumulator or in native form, as needed."""

    def __init__(
        self, aggregate: Aggregation, garbage: int, adding: FoldFunction, merging: FoldFunction
    ) -> None:
        self._aggregate, self._garbage = aggregate, garbage
        self._adding, self._merging = adding, merging
        self._interpreted: Any = aggregate.accumulator(garbage)
        self._native: jit.compiled_fold.NativeStates | None = None
        # The number of groups that have a state.
        self.group_count = 0

    @property
    def nbytes(self) -> int:
        return int((self._native or self._interpreted).nbytes)

    def add(self, rows: RowGroups, values: Any) -> None:
        self.add_until(None, rows, values)

    def add_until(self, is_full: Callable[[], bool] | None, rows: RowGroups, values: Any) -> int:
        """As `FoldFrom.add_until`. Native states never grow, so they take all the rows."""

        def interpret(rows: RowGroups, values: Any) -> int:
            if is_full:
                return int(self._interpreted.add_until(is_full, rows, values))
            self._interpreted.add(rows, values)
            return len(values)

        added = self._update(self._adding, rows, values, interpret)
        if self._merging.env.settings.compile == "always" and self._native:
            self._prepare_merging(self._native)
        return added

    def merge(self, rows: RowGroups, states: Sequence[Any]) -> None:
        def interpret(rows: RowGroups, values: Any) -> int:
            self._interpreted.merge(rows, [values, *states[1:]])
            return len(values)

        self._update(self._merging, rows, states[0], interpret, may_compile=len(states) == 1)

    def states(self, start: int, stop: int) -> list[Column]:
        if self._native:
            return [self._native.column(start, stop)]
        states: list[Column] = self._interpreted.states(start, stop)
        return states

    def results(self, start: int, stop: int) -> Column:
        return (
            self._native.column(start, stop)
            if self._native
            else self._interpreted.results(start, stop)
        )

    def _prepare_merging(self, native: jit.compiled_fold.NativeStates) -> None:
        """Compiles the function that merges states, even if one rank never calls it."""
        status = self._merging.status
        if not status.compiled and (compiled := self._merging.compiled()):
            states = native.objects(0, 1)
            try:
                compiled.choose(states, states, None)
            except NotCompiled as error:
                self._refuse(self._merging, error)

    def _update(
        self,
        function: FoldFunction,
        rows: RowGroups,
        values: Any,
        interpret: Callable[[RowGroups, Any], int],
        may_compile: bool = True,
    ) -> int:
        """Folds values in whichever tier can, and returns how many were folded."""
        count, start = len(values), 0
        if not count:
            return 0
        function.tier.rows_received += count
        has_kernel = (
            getattr(self._aggregate, "kernel", None)
            and getattr(values, "type", None) in _KERNEL_TYPES
        )
        if has_kernel and not function.status.is_refused:
            function.status.compiled, function.status.reason = True, None
        elif may_compile:
            start = self._fold_natively(function, rows, values)
        if start < count:
            self._leave_native()
            rest = rows._replace(groups=rows.groups[start:], first_new_group=self.group_count)
            began = perf_counter()
            added = interpret(rest, values[start:] if start else values)
            function.tier.record(added, 0.0 if has_kernel else perf_counter() - began)
            self.group_count = getattr(self._interpreted, "group_count", rows.group_count)
            start += added
        return start

    def _fold_natively(self, function: FoldFunction, rows: RowGroups, values: Any) -> int:
        """Returns the number of rows that were folded. The interpreter must do the others."""
        start = 0
        try:
            while start < len(values) and (compiled := function.compiled()):
                if not self._enter_native(compiled, values, start):
                    break
                assert self._native
                stop, misfit = compiled.fold(self._native, rows, values, start)
                self.group_count, start = self._native.count, stop
                if misfit:
                    self._leave_native(misfit)
        except NotCompiled as error:
            self._refuse(function, error)
        return start

    def _enter_native(
        self, compiled: jit.compiled_fold.CompiledFold, values: Any, start: int
    ) -> bool:
        if compiled.takes(self._native, values):
            return True
        if not compiled.may_choose:
            return False
        if self._native:
            states = self._native.objects(0, self.group_count)
        elif not self.group_count:
            states = []
        else:
            column, *leading_nans = self._interpreted.states(0, self.group_count)
            if leading_nans:
                raise NotCompiled("has NaN among the values that it compares")
            states = columns.to_list(column)
        native = compiled.native_states(states, values[start:], self._native)
        if native:
            self._native, self._interpreted = native, None
        return bool(native)

    def _leave_native(self, misfit: tuple[int, Any] | None = None) -> None:
        """Moves the states to the interpreter. `misfit` is a group, and a new state for it."""
        if not self._native:
            return
        states = self._native.objects(0, self._native.count)
        if misfit:
            states[misfit[0] : misfit[0] + 1] = [misfit[1]]
        self._native, self._interpreted = None, self._aggregate.accumulator(self._garbage)
        self.group_count = count = len(states)
        groups = RowGroups(np.arange(count, dtype=np.uint32), 0, count)
        self._interpreted.merge(groups, [columns.pack(states)])

    @staticmethod
    def _refuse(function: FoldFunction, error: NotCompiled) -> None:
        function.is_refused = True
        refuse(function.status, error.reason)
