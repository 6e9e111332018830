"""Requests to started ranks, as bytes. What the ranks keep travels as a number."""

import dataclasses
import io
import os
import pickle
import sys
from collections.abc import Callable
from typing import Any

import cloudpickle

from mrgraph.data import local_classes, pickling, wire
from mrgraph.ir.expr import Expr
from mrgraph.ir.node import post_order


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, stand_in: Callable[[Any], Any]) -> None:
        self.outside: list[memoryview] = []
        super().__init__(
            file, protocol=5, buffer_callback=pickling.out_of_band_callback(self.outside)
        )
        self._stand_in = stand_in
        self.copied_classes: list[type] = []

    def reducer_override(self, value: Any) -> Any:
        if reduced := self._stand_in(value):
            return reduced
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented:
            self.copied_classes.append(value)
        return reduced


def pack(request: tuple[Any, ...], stand_in: Callable[[Any], Any]) -> list[memoryview]:
    """`stand_in` gives what `__reduce__` would for an object that stays here, else None."""
    file = io.BytesIO()
    pickler = _Pickler(file, stand_in)
    try:
        pickler.dump((_leaves_first(request), request))
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(
            f"a function or value cannot be sent to the ranks: {error}."
            " Make such an object inside the function that uses it"
        ) from error
    pickler.dump({local_classes.token_for(cls): cls for cls in pickler.copied_classes})
    return wire.join([pickle.dumps((os.getcwd(), sys.path)), file.getbuffer(), *pickler.outside])


def unpack(body: memoryview) -> tuple[Any, ...]:
    """First takes on the sender's working folder and module path."""
    place, pickles, *outside = wire.split(body)
    folder, sys.path[:] = pickle.loads(place)
    os.chdir(folder)
    unpickler = pickle.Unpickler(io.BytesIO(pickles), buffers=outside)
    request: tuple[Any, ...] = unpickler.load()[1]
    local_classes.adopt(unpickler.load())
    return request


class _Part:
    """Compares by identity, which tuples do not."""

    inputs = ()

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: Any) -> bool:
        return self.value is other.value


def _leaves_first(root: tuple[Any, ...]) -> list[Any]:
    """Nodes and steps. Pickled in this order, a deep graph never recurses deeply."""

    def parts(whole: _Part) -> list[_Part]:
        value = whole.value
        inner = value if type(value) is tuple else vars(value).values()
        return [_Part(part) for part in inner if type(part) is tuple or _is_ours(part)]

    return [part.value for part in post_order([_Part(root)], parts)]


def _is_ours(value: Any) -> bool:
    """Expressions pickle flat by themselves."""
    is_logical = type(value).__module__.startswith("mrgraph.ir")
    return is_logical and dataclasses.is_dataclass(value) and not isinstance(value, Expr)
