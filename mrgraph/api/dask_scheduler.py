"""Dask's graphs, compiled and run as any other."""

import contextlib
import inspect
import sys
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any

from mrgraph.driver.current import current_engine
from mrgraph.errors import TaskError
from mrgraph.ir.node import Origin
from mrgraph.ir.task_graph import GraphSource, TaskGraph

_NOT_THE_SCRIPT = ("mrgraph.api.", "dask.")


def dask_get(graph: Any, keys: Any, **options: Any) -> Any:
    """Collective. A scheduler for Dask, as in `x.compute(scheduler=mr.dask_get)`.

    Rank 0's graph is the one that runs, and every rank gets the results, nested as `keys` are.
    Options are meant for other schedulers or for Dask's optimizers, and are ignored.
    """
    import dask

    from mrgraph.runtime.operators.task_graph import outputs_of

    sink = _sink(graph, keys, "dask_get")
    # A task that computes a collection of its own must do so on its own rank.
    with dask.config.set(scheduler=dask.get):
        try:
            (batches,) = current_engine().run([sink], "dask_get")
        except TaskError as error:
            raise _also_of_its_own_type(error) from error.__cause__
    return _nested(keys, iter(outputs_of(batches)))


def sink_for(collections: Sequence[Any], verb: str) -> TaskGraph:
    """What `dask.compute` would run, for plans and pictures."""
    import dask

    class Captured(Exception):
        pass

    def capture(graph: Any, keys: Any) -> None:
        raise Captured(_sink(graph, keys, verb))

    try:
        dask.compute(*collections, scheduler=capture)
    except Captured as captured:
        sink: TaskGraph = captured.args[0]
    return sink


def _sink(graph: Any, keys: Any, verb: str) -> TaskGraph:
    frame: FrameType = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_NOT_THE_SCRIPT):
        frame = frame.f_back
    flat = list(_flattened(keys))
    return TaskGraph(
        origin=Origin(verb, frame.f_code.co_filename, frame.f_lineno),
        source=GraphSource(graph, flat),
        output_count=len(flat),
    )


def _also_of_its_own_type(error: TaskError) -> TaskError:
    """Programs written for Dask catch what their tasks raise, as in `except KeyError`."""
    cause = error.__cause__
    if not isinstance(cause, Exception) or isinstance(cause, TaskError):
        return error
    members = {
        "__module__": TaskError.__module__,
        "__reduce__": lambda _: error.__reduce__(),
        "__str__": lambda _: str(error),
    }
    try:
        kind: Any = type(TaskError.__name__, (TaskError, type(cause)), members)
        both: TaskError = kind.__new__(kind, *cause.args)
    except TypeError:  # Not every class can be a base, or be made from its `args`.
        return error
    vars(both).update(vars(error) | vars(cause))
    # Built-in exceptions keep `errno` and the like outside their dict.
    for name, _ in inspect.getmembers(type(cause), inspect.ismemberdescriptor):
        with contextlib.suppress(AttributeError):
            setattr(both, name, getattr(cause, name))
    both.args = cause.args
    return both


def _flattened(keys: Any) -> Iterator[Any]:
    if isinstance(keys, list):
        for member in keys:
            yield from _flattened(member)
    else:
        yield keys


def _nested(keys: Any, values: Iterator[Any]) -> Any:
    return tuple([_nested(k, values) for k in keys]) if isinstance(keys, list) else next(values)
