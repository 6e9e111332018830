"""Estimates how far a superstep has come. Any thread may call these functions."""

from collections.abc import Sequence
from typing import NamedTuple

from mrgraph.lowering.cost.size import UNKNOWN_SIZE
from mrgraph.lowering.physical.exchange import STATISTICS_SIZE, Buffer
from mrgraph.lowering.physical.schedule import streaming_ports
from mrgraph.lowering.physical.unknown_work import unknown_work
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.execution.task import Task


class Position(NamedTuple):
    """The finished work of a run's current superstep, over all ranks."""

    superstep: int
    seconds: float
    # The rows that have gone all the way through the superstep, and the fraction that they are.
    rows: int
    fraction: float | None
    # The bytes that the superstep has spilled.
    bytes_spilled: int = 0


def fraction_read(source: Task, ranks: int) -> float | None:
    """Estimates the fraction of this rank's rows that a pipeline's first operator has yielded."""
    if not (expected := _expected_rows(source, ranks)):
        return None
    progress = source.operator.progress()
    return min(source.measure.rows_out / expected, 1) if progress is None else progress


def finished_work(tasks: Sequence[Task], env: Environment) -> tuple[int, float | None]:
    """Returns the rows and the fraction of a `Position`, from the first operator of each pipeline.

    Only a scan knows of the other ranks. Otherwise they are taken to be as far as this one.
    """
    rows, done, total, is_known = 0, 0.0, 0.0, True
    for task in tasks:
        # The operator is gone once the run has ended.
        operator, consumers = getattr(task, "operator", None), task.consumers[:1]
        if streaming_ports(task.op) or not (operator and consumers) or _only_takes_in(task, tasks):
            continue
        expected = _expected_rows(task, env.ranks)
        if work := operator.finished_work():
            fraction, count = work
        else:
            backlog = env.backlogs.get(consumers[0][0].op)
            unfinished = task.rows_in_flight * (1 - (backlog.fraction_done() if backlog else 0))
            own_rows = max(task.measure.rows_out - unfinished, 0)
            count, fraction = int(own_rows) * env.ranks, min(own_rows / (expected or 1), 1)
            if (progress := operator.progress()) is not None:
                fraction = progress * own_rows / max(task.measure.rows_out, 1)
            elif task.sources and not isinstance(task.op, Buffer):
                is_known = False  # The size of an output, such as a number of groups, is a guess.
        is_known &= expected is not None
        rows, done, total = rows + count, done + fraction * (expected or 0), total + (expected or 0)
    return rows, done / total if total and is_known else None


def _only_takes_in(task: Task, tasks: Sequence[Task]) -> bool:
    """Returns whether an operator, such as a writer, ends another pipeline of the superstep.

    Its time then goes by with that pipeline, unless its own output is yet to pass through Python.
    """
    if task.measure.rows_out or not any(source in tasks for source in task.sources):
        return False
    following = [task]
    for later in following:
        following += [c for c, _ in later.consumers if c in tasks and c not in following]
    return not any(unknown_work(t.op) for t in following if t.op.size != STATISTICS_SIZE)


def _expected_rows(source: Task, ranks: int) -> float | None:
    if isinstance(source.op, Buffer):
        return source.measure.rows_in
    return None if source.op.size == UNKNOWN_SIZE else source.op.size.rows / ranks
