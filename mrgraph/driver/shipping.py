"""Serializes the requests that a process sends to the ranks of `Context(ranks=)`.

Functions and local classes are pickled by value. Objects that the ranks already store, such as
persisted handles and broadcast values, are sent as ids. The source of a function that has no file
travels with it.
"""

import dataclasses
import io
import os
import pickle
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

import cloudpickle

from mrgraph.data import local_classes, pickling, wire
from mrgraph.driver.cell_sources import Sources, adopt_sources, find_sources
from mrgraph.ir.expr import Expr
from mrgraph.ir.node import post_order


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles remote objects as references, and records the classes and code that it copies."""

    def __init__(self, file: io.BytesIO, reduce_remote: Callable[[Any], Any]) -> None:
        self.out_of_band: list[memoryview] = []
        super().__init__(
            file, protocol=5, buffer_callback=pickling.out_of_band_callback(self.out_of_band)
        )
        self._reduce_remote = reduce_remote
        self.copied_classes: list[type] = []
        self.copied_code: list[CodeType] = []

    def reducer_override(self, value: Any) -> Any:
        if reduced := self._reduce_remote(value):
            return reduced
        if isinstance(value, CodeType):
            self.copied_code.append(value)
            return _rebuild_code, (*self.dispatch_table[CodeType](value), value.co_filename)
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented:
            self.copied_classes.append(value)
        return reduced


def _rebuild_code(make: Callable[..., CodeType], arguments: tuple[Any, ...], file: str) -> CodeType:
    """Restores the file name, which cloudpickle may drop. The source is found by that name."""
    return make(*arguments).replace(co_filename=file)


def pack(
    request: tuple[Any, ...], reduce_remote: Callable[[Any], Any], sent_sources: Sources
) -> tuple[list[memoryview], Sources]:
    """Serializes a request, along with this process's working folder and module path.

    `reduce_remote` returns a `__reduce__` value for an object that the ranks already store, and
    None for any other object. `sent_sources` has the sources that the ranks already have. Returns
    the message, and the sources that it adds to those.
    """
    file = io.BytesIO()
    pickler = _Pickler(file, reduce_remote)
    try:
        pickler.dump((_leaves_first(request), request))
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(
            f"a function or value cannot be sent to the ranks: {error}."
            " Create such an object inside the function that uses it"
        ) from error
    pickler.dump(list(map(local_classes.for_shipping, pickler.copied_classes)))
    sources = find_sources(pickler.copied_code, sent_sources)
    header = pickle.dumps((os.getcwd(), sys.path, sources))
    # Python 3.12 crashes if it collects a cycle that holds a view from `getbuffer`.
    return wire.join([header, file.getvalue(), *pickler.out_of_band]), sources


def unpack(body: memoryview) -> tuple[Any, ...]:
    """Deserializes a request, after adopting the sender's folder, module path and sources."""
    header, pickles, *out_of_band = wire.split(body)
    folder, sys.path[:], sources = pickle.loads(header)
    adopt_sources(sources)
    os.chdir(folder)
    unpickler = pickle.Unpickler(io.BytesIO(pickles), buffers=out_of_band)
    request: tuple[Any, ...] = unpickler.load()[1]
    local_classes.adopt(unpickler.load())
    return request


class _ByIdentity:
    """Wraps a value for `post_order`, so that even a tuple is compared by identity."""

    inputs = ()

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: Any) -> bool:
        return self.value is other.value


def _leaves_first(root: tuple[Any, ...]) -> list[Any]:
    """Returns the IR objects and tuples under `root`, with children before their parents.

    Pickling them in this order keeps the recursion shallow, however deep the graph is.
    """

    def children(parent: _ByIdentity) -> list[_ByIdentity]:
        value = parent.value
        members = value if type(value) is tuple else vars(value).values()
        return [
            _ByIdentity(child)
            for child in members
            if type(child) is tuple or _is_ir_dataclass(child)
        ]

    return [item.value for item in post_order([_ByIdentity(root)], children)]


def _is_ir_dataclass(value: Any) -> bool:
    """Returns whether `value` is an IR dataclass other than `Expr`, which pickles itself flat."""
    is_ir = type(value).__module__.startswith("mrgraph.ir")
    return is_ir and dataclasses.is_dataclass(value) and not isinstance(value, Expr)
