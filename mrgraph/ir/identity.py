"""When two nodes are the same: within one process, and between ranks.

Functions are the same only by identity, and are never pickled for it: one lambda pickles
differently in each process.
"""

import functools
import hashlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from mrgraph.ir.expr import Expr
from mrgraph.ir.expr_analysis import columns_of
from mrgraph.ir.node import Node, post_order
from mrgraph.ir.scan import Source
from mrgraph.ir.write import Sink

_PLAIN = (str, int, bool, bytes, type(None))
_HAVE_IDENTITY = (Source, Sink)
_NOT_MEANING = ("inputs", "origin", "metadata")


@functools.cache
def _parameter_names(cls: type) -> tuple[str, ...] | None:
    """The fields of one of our own frozen classes. Users' dataclasses are opaque."""
    fields = getattr(cls, "__dataclass_fields__", None)
    if fields is None or not cls.__module__.startswith("mrgraph."):
        return None
    return tuple(name for name in fields if name not in _NOT_MEANING)


def _flatten(root: Any, opaque: Callable[[Any], Hashable], stop: Any = ()) -> list[Hashable]:
    """Parameters in prefix order, without recursion: an expression may be very deep."""
    flat: list[Hashable] = []
    seen: dict[int, int] = {}
    stack = [root]
    while stack:
        value = stack.pop()
        cls: type = type(value)
        if cls in _PLAIN or cls is float:
            flat.append(repr(value))
        elif cls is tuple:
            flat.append(("tuple", len(value)))
            stack.extend(value)
        elif isinstance(value, _HAVE_IDENTITY):
            flat.append(f"{cls.__module__}.{cls.__qualname__}")
            stack.append(value.identity())
        elif isinstance(value, stop) or (names := _parameter_names(cls)) is None:
            flat.append(opaque(value))
        elif id(value) in seen:
            flat.append(("again", seen[id(value)]))
        else:
            seen[id(value)] = len(seen)
            flat.append(cls.__name__)
            stack.extend(getattr(value, name) for name in names)
    return flat


def sharing_key(node: Node) -> Hashable:
    """Equal for nodes that give the same rows. Valid only while the node is alive."""
    return (node.inputs, *_flatten(node, id))


def structure_digest(roots: Sequence[Node], *extra: Any) -> int:
    """Equal on ranks that built the same graph. Functions, data and literals may differ."""

    def opaque(value: Any) -> Hashable:
        return tuple(sorted(columns_of(value))) if isinstance(value, Expr) else "?"

    numbers = {node: number for number, node in enumerate(post_order(roots))}
    described = [
        ([numbers[source] for source in node.inputs], _flatten(node, opaque, Expr))
        for node in numbers
    ]
    return digest([described, [numbers[root] for root in roots], extra])


def digest(plain: Iterable[Any]) -> int:
    """63 bits from values whose `repr` is the same in every process."""
    return int.from_bytes(hashlib.blake2b(repr(plain).encode(), digest_size=8).digest()) >> 1
