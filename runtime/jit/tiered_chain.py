"""Runs consecutive steps of a map in the interpreter, and as machine code once they are hot."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from time import perf_counter
from typing import Any

from mrgraph.data.batch import BATCH_ROWS, Batch
from mrgraph.ir import map as logical
from mrgraph.lowering.rules import map as physical
from mrgraph.runtime import jit
from mrgraph.runtime.algorithms.batch_sizer import MAX_BATCH_SECONDS
from mrgraph.runtime.backlog import WaitingRows
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.jit.step_runs import StepRun, Transform
from mrgraph.runtime.jit.tiers import NotCompiled, Tier, refuse, status_of

_FOLLOWING_STEPS = (*logical.COMPILED_STEPS, logical.SplitWords, logical.AsPairs)
_LAST_STEPS = (logical.AsItems, logical.AsKeys)
_SAMPLE_ROWS, _MAX_SAMPLE_BYTES = 64, 4096
# This is a few times what compiling a chain takes.
_SECONDS_TO_COMPILE = 0.15
# If compiled code has gained nothing on some rows, the interpreter takes this many times as many.
_BACK_OFF_FACTOR = 64


def compilable_runs(steps: Sequence[logical.Step], start: int, stop: int) -> Iterator[range]:
    """Yields the longest runs of steps that could be compiled together, within a range of them."""
    position = start
    while position < stop:
        if not isinstance(steps[position], logical.COMPILED_STEPS):
            position += 1
            continue
        first = position - (position > start and isinstance(steps[position - 1], logical.ToBag))
        while position < stop and isinstance(steps[position], _FOLLOWING_STEPS):
            position += 1
        position += position < stop and isinstance(steps[position], _LAST_STEPS)
        yield range(first, position)


class TieredChain:
    """If one function cannot be compiled, the steps before it and after it become chains."""

    def __init__(
        self, op: physical.Map, steps: range, transforms: Sequence[Transform], env: Environment
    ) -> None:
        """`steps` are positions in the map, and `transforms` interpret each of the map's steps."""
        self.steps, self._op, self._transforms, self._env = steps, op, transforms, env
        self._own = own = op.steps[steps.start : steps.stop]
        self._statuses = {
            position: status_of(step.fn, step.origin, env)
            for position, step in enumerate(own)
            if isinstance(step, logical.FunctionStep)
        }
        functions = [getattr(step, "fn", None) for step in own]
        self._tier = Tier(tuple(map(type, own)), functions, op, env, _SECONDS_TO_COMPILE)
        self._compiled: jit.compiled_chain.CompiledChain | None = None
        # Once the decision against compiling these steps together has been made, this has the
        # shorter chains that remain, by the positions of their first steps.
        self._parts: dict[int, TieredChain] | None = {} if env.settings.compile == "off" else None
        self._has_tried_cache = False
        self._seconds_lost = 0.0
        # Some of the first results of each step.
        self._results: dict[int, list[Any]] = {}
        self._interpreted_rows, self._compiled_rows = 1, 256
        self._rows_to_interpret = self._rows_backed_off = self._rows_compiled = self._losses = 0

    def run(self, batch: Batch, splits_tuples: bool) -> Iterator[Batch]:
        """Yields the output for a batch. With `splits_tuples`, it may have tuple columns."""
        # A chain may begin with a Table's rows, and neither tier reads encoded columns.
        batch = batch.plain()
        if self._parts is not None or not batch.rows:
            return self._interpret(batch, splits_tuples)
        run_pieces = partial(self._run_pieces, splits_tuples)
        return self._env.backlogs[self._op].run(batch, (self._op, self.steps.start), run_pieces)

    def _run_pieces(self, splits_tuples: bool, rows: WaitingRows) -> Iterator[Batch]:
        batch = rows.batch
        self._tier.rows_received += batch.rows
        while rows.start < rows.stop:
            rest = batch.slice(rows.start, batch.rows) if rows.start else batch
            if self._parts is None and self._rows_to_interpret <= 0:
                began = perf_counter()
                self._choose_tier(rest, splits_tuples)
            compiled = self._compiled if self._rows_to_interpret <= 0 else None
            wanted = self._compiled_rows if compiled else self._interpreted_rows
            if not (count := len(rows.take(wanted if self._parts is None else rest.rows))):
                break
            piece = _first_rows(rest, count)
            if compiled:
                yield from self._run_compiled(compiled, piece, perf_counter() - began)
                rows.put_back(count - compiled.rows_taken)
            elif self._parts is None:
                yield from self._run_measured(piece, rows)
            else:
                yield from self._interpret(piece, splits_tuples)
        self._tier.rows_received -= batch.rows - rows.stop

    def close(self) -> None:
        for part in (self._parts or {}).values():
            part.close()
        if self._compiled:
            self._compiled.close()
        self._compiled, self._transforms, self._results = None, (), {}

    def _choose_tier(self, batch: Batch, splits_tuples: bool) -> None:
        try:
            if not self._compiled:
                is_hot = self._tier.is_hot()
                if not is_hot and (self._has_tried_cache or not self._tier.profile.executables):
                    return
                self._has_tried_cache = True
                self._compiled = jit.compiled_chain.CompiledChain(
                    self._own, self._statuses, self._tier.profile, splits_tuples, self._env
                )
                if not self._compiled.start(
                    batch, self._results, self._tier.seconds_to_spare if is_hot else 0
                ):
                    self._compiled = None
                    if is_hot:
                        self._tier.postpone()
                    return
                self._results = {}
                for status in self._statuses.values():
                    status.compiled, status.reason = True, None
            else:
                self._compiled.adapt(batch)
        except NotCompiled as error:
            self._split(error)

    def _split(self, error: NotCompiled) -> None:
        if self._compiled:
            self._compiled.close()
        self._compiled, self._parts, self._results = None, {}, {}
        for position, status in self._statuses.items():
            if error.step in (None, position):
                refuse(status, error.reason)
        if error.step is None:
            return
        refused, steps = self.steps[error.step], self._op.steps
        for start, stop in ((self.steps.start, refused), (refused + 1, self.steps.stop)):
            for run in compilable_runs(steps, start, stop):
                self._parts[run.start] = TieredChain(self._op, run, self._transforms, self._env)

    def _interpret(self, batch: Batch, splits_tuples: bool = False) -> Iterator[Batch]:
        sample = self._sample if self._parts is None and not self._compiled else None
        parts, stop = self._parts or {}, self.steps.stop
        run = StepRun(self._op.steps, self._transforms, parts, stop, splits_tuples, sample)
        return run.apply(self.steps.start, batch)

    def _sample(self, index: int, output: Batch) -> None:
        """Keeps small tuples that a function has given, from which the compiler learns lengths."""
        position = index - self.steps.start
        kept = self._results.setdefault(position, [])
        is_wanted = position in self._statuses and len(kept) < _SAMPLE_ROWS
        if is_wanted and output.sampled_nbytes < _MAX_SAMPLE_BYTES * output.rows:
            # A second reference would keep an object on this rank: see `can_be_copied`.
            records = _first_rows(output, _SAMPLE_ROWS).records()
            kept += [r if type(r) is tuple else None for r in records]

    def _run_measured(self, piece: Batch, rows: WaitingRows) -> Iterator[Batch]:
        """Interprets a piece. Pieces are kept short, so that the tier can change between them."""
        stopwatch = _Stopwatch()
        yield from stopwatch.timed(self._interpret(piece))
        self._tier.record(rows.rows_taken, stopwatch.seconds)
        self._rows_to_interpret -= rows.rows_taken
        # Early pieces are shorter, so that the decision does not come late.
        seconds = MAX_BATCH_SECONDS / (1 if self._tier.seconds_per_row else 3)
        fitting = int(rows.rows_taken * seconds / max(stopwatch.seconds, 1e-6))
        self._interpreted_rows = max(1, min(fitting, 8 * self._interpreted_rows, BATCH_ROWS))
        if self._rows_to_interpret > 0:
            self._interpreted_rows = self._rows_to_interpret

    def _run_compiled(
        self, compiled: jit.compiled_chain.CompiledChain, piece: Batch, seconds_preparing: float
    ) -> Iterator[Batch]:
        """Runs a piece as machine code, and backs off if the interpreter would have been faster."""
        stopwatch, fallbacks = _Stopwatch(), compiled.fallbacks
        yield from stopwatch.timed(compiled.run(piece))
        rows, seconds = compiled.rows_taken, stopwatch.seconds + seconds_preparing
        self._rows_compiled += rows
        # The rest of a piece that was cut short has been read in vain.
        wanted = 2 * rows + 16 if rows < piece.rows else 8 * self._compiled_rows
        self._compiled_rows = min(wanted, 4 * BATCH_ROWS)
        reason = None
        if self._env.settings.compile == "auto" and not compiled.may_adapt:
            # A loss is paid off by later gains, and only the last moments count.
            loss = seconds - (self._tier.seconds_per_row or 1.0) * rows
            self._seconds_lost = max(self._seconds_lost + min(loss, MAX_BATCH_SECONDS), 0.0)
            if 2 * (compiled.fallbacks - fallbacks) > rows:
                reason = "most of its records had to be redone by the interpreter"
            elif loss > 0 and self._seconds_lost > 2 * MAX_BATCH_SECONDS:
                reason = "it is no faster when compiled"
        self._losses = self._losses + 1 if reason else 0
        if self._losses > 1:
            self._rows_to_interpret = max(_BACK_OFF_FACTOR * 256, 2 * self._rows_backed_off)
            self._rows_backed_off += self._rows_to_interpret
            self._compiled_rows = 256
        for status in self._statuses.values():
            if self._losses > 1 and reason and self._rows_backed_off > self._rows_compiled:
                refuse(status, reason)
            elif not reason or not status.is_refused:
                status.compiled, status.reason, status.is_refused = True, None, False


class _Stopwatch:
    """Times an iterator, without the time that its consumer takes."""

    seconds = 0.0

    def timed(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        start = perf_counter()
        for batch in batches:
            self.seconds += perf_counter() - start
            yield batch
            del batch
            start = perf_counter()
        self.seconds += perf_counter() - start


def _first_rows(batch: Batch, count: int) -> Batch:
    return batch if batch.rows <= count else batch.slice(0, count)
