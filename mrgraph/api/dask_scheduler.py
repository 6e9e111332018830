"""A scheduler for Dask, which wraps a Dask graph in one node and runs it like any other job.

Dask is slow to import, so it is imported only inside the functions that need it.
"""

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

_LIBRARY_MODULE_PREFIXES = ("mrgraph.api.", "dask.")


def dask_get(graph: Any, keys: Any, **options: Any) -> Any:
    """Collective. Runs a Dask graph on the ranks, as in `x.compute(scheduler=mr.dask_get)`.

    Rank 0's graph is the one that runs. Every rank gets the results, nested in the same way as
    `keys`. The `options` are meant for other schedulers or for Dask's optimizers, and are ignored.
    """
    from mrgraph.runtime.dask.versions import warn_if_untested

    engine = current_engine()
    if engine.rank == 0:
        warn_if_untested()
    # This imports Dask's internals, which an untested version may lack.
    from mrgraph.driver.dask_graphs import run_graph

    sink = _task_graph_node(graph, keys, "dask_get", engine.size)
    try:
        outputs = run_graph(engine, sink)
    except TaskError as error:
        raise _with_type_of_cause(error) from error.__cause__
    return _nest_like(keys, iter(outputs))


def sink_for(collections: Sequence[Any], verb: str) -> TaskGraph:
    """Returns a node for the graph that `dask.compute` would run, without running it."""
    import dask

    class Captured(Exception):
        pass

    def capture(graph: Any, keys: Any) -> None:
        raise Captured(_task_graph_node(graph, keys, verb))

    try:
        dask.compute(*collections, scheduler=capture)
    except Captured as captured:
        sink: TaskGraph = captured.args[0]
    return sink


def _task_graph_node(graph: Any, keys: Any, verb: str, ranks: int = 1) -> TaskGraph:
    """Returns the node for a Dask graph, with the user's call as its origin."""
    frame: FrameType = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_LIBRARY_MODULE_PREFIXES):
        frame = frame.f_back
    flat_keys = list(_flatten_keys(keys))
    return TaskGraph(
        origin=Origin(verb, frame.f_code.co_filename, frame.f_lineno),
        source=GraphSource(graph, flat_keys, ranks),
        output_count=len(flat_keys),
    )


def _with_type_of_cause(error: TaskError) -> TaskError:
    """Returns a TaskError that is also an instance of its cause's class, where that is possible.

    Programs written for Dask catch the exceptions that their tasks raise, as in `except KeyError`.
    """
    cause = error.__cause__
    if not isinstance(cause, Exception) or isinstance(cause, TaskError):
        return error
    members = {
        "__module__": TaskError.__module__,
        "__reduce__": lambda _: error.__reduce__(),
        "__str__": lambda _: str(error),
    }
    try:
        error_class: Any = type(TaskError.__name__, (TaskError, type(cause)), members)
        combined: TaskError = error_class.__new__(error_class, *cause.args)
    except TypeError:  # Some classes cannot be subclassed, or be created from their `args`.
        return error
    vars(combined).update(vars(error) | vars(cause))
    # Built-in exceptions store attributes such as `errno` outside their `__dict__`.
    for name, _ in inspect.getmembers(type(cause), inspect.ismemberdescriptor):
        with contextlib.suppress(AttributeError):
            setattr(combined, name, getattr(cause, name))
    combined.args = cause.args
    return combined


def _flatten_keys(keys: Any) -> Iterator[Any]:
    if isinstance(keys, list):
        for member in keys:
            yield from _flatten_keys(member)
    else:
        yield keys


def _nest_like(keys: Any, values: Iterator[Any]) -> Any:
    """Returns the next values, in tuples that are nested like the lists in `keys`."""
    return tuple([_nest_like(k, values) for k in keys]) if isinstance(keys, list) else next(values)
