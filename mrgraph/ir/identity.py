"""Decides whether two nodes are equivalent, and whether all ranks built the same graph.

Within a process, functions are compared by identity. They are never pickled for comparison, because
the same lambda pickles differently in each process.
"""

import functools
from _blake2 import blake2b  # This is hashlib's, which would also spend 4 ms loading OpenSSL.
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from mrgraph.ir.expr import Expr
from mrgraph.ir.expr_analysis import columns_of
from mrgraph.ir.node import Node, post_order
from mrgraph.ir.scan import Source
from mrgraph.ir.write import Sink

_PRIMITIVE_TYPES = (str, int, bool, bytes, type(None))
# These list their own parameters, in `identity()`.
_TYPES_WITH_IDENTITY = (Source, Sink)
_NON_PARAMETER_FIELDS = ("inputs", "origin", "metadata")


@functools.cache
def parameter_names(cls: type) -> tuple[str, ...] | None:
    """Returns the parameter fields of one of mrgraph's dataclasses, or None for any other class.

    A user's dataclass is opaque, like any other object of the user's.
    """
    fields = getattr(cls, "__dataclass_fields__", None)
    if fields is None or not cls.__module__.startswith("mrgraph."):
        return None
    return tuple(name for name in fields if name not in _NON_PARAMETER_FIELDS)


def _flatten(
    root: Any, opaque_key: Callable[[Any], Hashable], opaque_types: Any = ()
) -> list[Hashable]:
    """Returns the parameters under `root` as a flat list, in prefix order.

    `opaque_key(value)` stands in for each instance of `opaque_types`, and for each value that is
    not a primitive, a tuple or one of mrgraph's dataclasses. This does not recurse, because an
    expression may be very deep.
    """
    flat: list[Hashable] = []
    first_visit: dict[int, int] = {}
    stack = [root]
    while stack:
        value = stack.pop()
        cls: type = type(value)
        if cls in _PRIMITIVE_TYPES or cls is float:
            flat.append(repr(value))
        elif cls is tuple:
            flat.append(("tuple", len(value)))
            stack.extend(value)
        elif isinstance(value, _TYPES_WITH_IDENTITY):
            flat.append(f"{cls.__module__}.{cls.__qualname__}")
            stack.append(value.identity())
        elif isinstance(value, opaque_types) or (names := parameter_names(cls)) is None:
            flat.append(opaque_key(value))
        elif id(value) in first_visit:
            flat.append(("again", first_visit[id(value)]))
        else:
            first_visit[id(value)] = len(first_visit)
            flat.append(cls.__name__)
            stack.extend(getattr(value, name) for name in names)
    return flat


def sharing_key(node: Node) -> Hashable:
    """Returns a key that is equal for nodes with the same class, inputs and parameters.

    Such nodes produce the same rows. The key contains object ids, so it is valid only while the
    node is alive.
    """
    return (node.inputs, *_flatten(node, id))


def functions_of(node: object) -> list[Any]:
    """Returns the callable objects among the parameters of a node or a physical operator."""
    return [value for value in _flatten(node, lambda value: value, Expr) if callable(value)]


def structure_digest(roots: Sequence[Node], *extra: Any) -> int:
    """Returns a hash of a graph's structure, which is equal on ranks that built the same graph.

    Functions, data and the constants of expressions are left out, because they may differ between
    ranks. `driver/replicas.py` compares those that must not.
    """

    def opaque_key(value: Any) -> Hashable:
        return tuple(sorted(columns_of(value))) if isinstance(value, Expr) else "?"

    numbers = {node: number for number, node in enumerate(post_order(roots))}
    descriptions = [
        ([numbers[source] for source in node.inputs], _flatten(node, opaque_key, Expr))
        for node in numbers
    ]
    return digest([descriptions, [numbers[root] for root in roots], extra])


def digest(values: Iterable[Any]) -> int:
    """Returns a 63-bit hash of values whose `repr` is the same in every process."""
    return int.from_bytes(blake2b(repr(values).encode(), digest_size=8).digest()) >> 1
