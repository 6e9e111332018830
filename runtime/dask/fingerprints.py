"""Recognizes an output of one rank's Dask graph among the outputs of another rank's.

Keys are often random, so an output is known by a fingerprint of the calls that compute it.
"""

import pickle
import zlib
from collections.abc import Mapping, Sequence
from functools import partial
from hashlib import blake2b
from pathlib import PurePath
from types import FunctionType, MethodType
from typing import Any

from dask._task_spec import Alias, DataNode, Task, TaskRef, _execute_subgraph

from mrgraph.ir.node import post_order
from mrgraph.ir.task_graph import GraphSource
from mrgraph.runtime.dask.fused import Tasks
from mrgraph.runtime.dask.preparing import tasks_of

_NUMBER_TYPES = frozenset([int, float, bool, type(None), slice])
# A longer container is taken to be data, and is described by its pickle.
_MAX_DESCRIBED_MEMBERS = 64
_MAX_DESCRIBED_DEPTH = 6


def fingerprints(source: GraphSource, *, with_data: bool) -> list[str]:
    """Returns a fingerprint of each requested output, which does not depend on any key.

    Without data, only functions and text count. Those are the same on all ranks even if the script
    draws unseeded random numbers.
    """
    found = _Describer(with_data).graph(tasks_of(source), source.keys, {})
    return [found[key] for key in source.keys]


class _Describer:
    def __init__(self, with_data: bool) -> None:
        self._with_data = with_data
        # Each object is kept beside its description, so that its id is not reused.
        self._known: dict[int, tuple[Any, str]] = {}

    def graph(self, tasks: Tasks, keys: Sequence[Any], found: dict[Any, str]) -> dict[Any, str]:
        """Adds the fingerprints of `keys` and their dependencies to `found`, and returns it."""

        def inputs_of(key: Any) -> list[Any]:
            return [] if key in found else list(tasks[key].dependencies)

        for key in post_order(keys, inputs_of):
            if key not in found:
                found[key] = self._task(tasks[key], found)
        return found

    def _task(self, task: Any, found: Mapping[Any, str]) -> str:
        if isinstance(task, Alias | TaskRef):
            return found[task.target if isinstance(task, Alias) else task.key]
        if not isinstance(task, Task):
            return self._value(task.value if isinstance(task, DataNode) else task, 0)
        if task.func is _execute_subgraph:
            subgraph, output, names, *arguments = task.args
            inputs = {n: self._task(a, found) for n, a in zip(names, arguments, strict=True)}
            return self.graph(subgraph, [output], inputs)[output]
        parts = [self._task(part, found) for part in (task.func, *task.args)]
        parts += sorted(name + self._task(part, found) for name, part in task.kwargs.items())
        return _digest(parts)

    def _value(self, value: Any, depth: int) -> str:
        if type(value) in _NUMBER_TYPES:
            return repr(value) if self._with_data else ""
        if type(value) is str:
            return value
        if id(value) not in self._known:
            self._known[id(value)] = value, ""  # This ends a cycle of references.
            self._known[id(value)] = value, _digest(self._parts(value, depth + 1))
        return self._known[id(value)][1]

    def _parts(self, value: Any, depth: int) -> list[str]:
        describe = partial(self._value, depth=depth)
        cls = type(value)
        if depth > _MAX_DESCRIBED_DEPTH:
            return []
        if isinstance(value, PurePath):
            return [str(value)]
        if cls in (set, frozenset):
            return sorted(map(describe, value))
        if cls in (tuple, list, dict) and len(value) <= _MAX_DESCRIBED_MEMBERS:
            return sorted(map(describe, value.items())) if cls is dict else [*map(describe, value)]
        if cls is partial:
            return [*map(describe, (value.func, value.args, value.keywords))]
        if cls is MethodType:
            return [*map(describe, (value.__func__, value.__self__))]
        if cls is FunctionType:
            captured = [*map(_cell_value, value.__closure__ or ()), value.__defaults__]
            name = f"{value.__module__}.{value.__qualname__}:{value.__code__.co_firstlineno}"
            return [name, *map(describe, captured)]
        if self._with_data or isinstance(value, type | type(len)):
            try:
                return [_pickle_checksum(value)]
            except Exception:  # An instance of a local class is described by its attributes.
                return [cls.__name__, describe(dict(getattr(value, "__dict__", {})))]
        return [cls.__name__]


def _cell_value(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable has no value yet.
        return None


def _pickle_checksum(value: Any) -> str:
    buffers: list[pickle.PickleBuffer] = []
    data = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return str([zlib.crc32(data), *(zlib.crc32(buffer.raw()) for buffer in buffers)])


def _digest(parts: list[str]) -> str:
    return blake2b("\0".join(parts).encode(errors="surrogatepass"), digest_size=12).hexdigest()
