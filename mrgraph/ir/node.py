"""What all logical nodes share, and the one traversal over graphs of them."""

from __future__ import annotations

import dataclasses
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from types import FrameType
from typing import Any, NamedTuple, Protocol, Self, TypeVar, dataclass_transform

import pyarrow as pa

T = TypeVar("T")

# `partitioner(key, ranks)` returns the rank for a key.
Partitioner = Callable[[Any, int], int]


@dataclass_transform(frozen_default=True, eq_default=False, kw_only_default=True)
def frozen(cls: type[T]) -> type[T]:
    """An immutable dataclass that compares by identity, so deep graphs never recurse.

    Its methods are not generated: compiling them for every class would slow every rank's start.
    """
    cls.__doc__ = cls.__doc__ or cls.__name__
    made: Any = dataclasses.dataclass(init=False, eq=False, repr=False, kw_only=True)(cls)
    fields = dataclasses.fields(made)
    known = {field.name for field in fields}
    required = {field.name for field in fields if field.default is dataclasses.MISSING}

    def initialise(self: T, **given: Any) -> None:
        if not required <= given.keys() <= known:
            raise TypeError(f"{cls.__name__} has the fields {sorted(known)}, not {sorted(given)}")
        vars(self).update(given)

    made.__init__, made.__setattr__ = initialise, _refuse_change
    return cls


def _refuse_change(self: object, name: str, value: object) -> None:
    raise dataclasses.FrozenInstanceError(f"cannot assign to {name!r}")


class Origin(NamedTuple):
    """The verb that a user called, and where."""

    verb: str
    file: str
    line: int

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"


def caller_origin(verb: str) -> Origin:
    """The origin of a node being built: the nearest frame outside the collections."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__name__", "").startswith("mrgraph.api."):
        frame = frame.f_back
    if frame is None:
        return Origin(verb, "<unknown>", 0)
    return Origin(verb, frame.f_code.co_filename, frame.f_lineno)


def function_name(fn: Callable[..., Any]) -> str:
    name = getattr(fn, "__qualname__", None) or type(fn).__name__
    return name.rpartition("<locals>.")[2]


def short_path(paths: Sequence[str]) -> str:
    """Paths as a label shows them."""
    first = os.path.basename(paths[0].rstrip(os.sep))
    return first if len(paths) == 1 else f"{first} and {len(paths) - 1} more"


@frozen
class Node:
    """A step of a job. Subclasses add their parameters as fields.

    Two nodes of one type with the same inputs and fields mean the same, and run once. Numbers,
    text, tuples and `frozen` classes compare by value there, and all else by identity.
    """

    inputs: tuple[Node, ...] = ()
    origin: Origin

    @property
    def kind(self) -> str:
        """The node's `kind` in `to_networkx`."""
        return type(self).__name__

    def label(self) -> str:
        """One line for plans."""
        return self.origin.verb

    def columns(self, *inputs: tuple[str, ...] | None) -> tuple[str, ...] | None:
        """A Table node's column names, given its inputs'. None for a Bag, or if unknown."""
        return None

    def output_schema(self, *inputs: pa.Schema | None) -> pa.Schema | None:
        """Returns a Table node's column types, given those of its inputs.

        The result is None for a Bag, and where only a run can tell the types. It raises TypeError
        if the node does not support the inputs' types.
        """
        return None

    def reveals_order(self, seen: bool) -> bool:
        """Whether its inputs' order can show in a result. `seen` says whether its own can."""
        return True

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)


@frozen
class SameColumns(Node):
    """A node with one input, whose columns it keeps."""

    def columns(self, *inputs: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return inputs[0]

    def output_schema(self, *inputs: pa.Schema | None) -> pa.Schema | None:
        return inputs[0]


class _Vertex(Protocol):
    @property
    def inputs(self) -> Sequence[Any]: ...


V = TypeVar("V", bound=_Vertex)


def post_order(
    roots: Iterable[V], inputs_of: Callable[[V], Sequence[V]] = lambda vertex: vertex.inputs
) -> list[V]:
    """Each vertex once, after its inputs. The order follows structure, so ranks agree on it."""
    ordered: list[V] = []
    seen: set[V] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        vertex, expanded = stack.pop()
        if expanded:
            ordered.append(vertex)
        elif vertex not in seen:
            seen.add(vertex)
            stack.append((vertex, True))
            stack.extend((source, False) for source in reversed(inputs_of(vertex)))
    return ordered


def fold_graph(roots: Iterable[V], visit: Callable[..., T]) -> dict[V, T]:
    """`visit(vertex, *results of its inputs)` for each vertex, from the sources up."""
    results: dict[V, T] = {}
    for vertex in post_order(roots):
        results[vertex] = visit(vertex, *(results[source] for source in vertex.inputs))
    return results


def transform(roots: Sequence[Node], rewrite: Callable[[Node, Node], Node]) -> tuple[Node, ...]:
    """The graph rebuilt from the sources up by `rewrite(node on its new inputs, original)`."""

    def visit(node: Node, *inputs: Node) -> Node:
        return rewrite(node if inputs == node.inputs else node.replace(inputs=inputs), node)

    rebuilt = fold_graph(roots, visit)
    return tuple(rebuilt[root] for root in roots)


def count_uses(roots: Sequence[V]) -> dict[V, int]:
    """How many edges, or places among the roots, read each vertex."""
    vertices = post_order(roots)
    uses = dict.fromkeys(vertices, 0)
    for source in (*roots, *(source for vertex in vertices for source in vertex.inputs)):
        uses[source] += 1
    return uses


def columns_by_node(roots: Iterable[Node]) -> dict[Node, tuple[str, ...] | None]:
    return fold_graph(roots, lambda node, *inputs: node.columns(*inputs))
