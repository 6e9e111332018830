"""The logical nodes of a shuffle space, whose reducers run over the cross product of Bags' keys.

A *map* is one of the space's named input Bags. The API creates `SpaceReduce` nodes, and
`lowering.rewrites.share_spaces` turns them into one `SpaceShuffle` and its `LinkedReduce` nodes.
"""

from collections.abc import Callable
from typing import Any

from mrgraph.ir.node import Node, Origin, frozen, function_name

# The grid axis lengths that the user fixed, as (map name, length) in the order of the space's maps.
Shape = tuple[tuple[str, int], ...]


@frozen
class SpaceReduce(Node):
    """Calls `fn` once for every combination of one key from each input.

    Each input is a Bag in KEY and VALUE columns.
    """

    # The identity of the space. Its reducers share a shuffle when they are computed together.
    space: object
    # Each input's name in the space.
    maps: tuple[str, ...]
    fn: Callable[..., Any]
    shape: Shape = ()

    def label(self) -> str:
        return reducer_label(self.fn, self.maps)

    def reveals_order(self, output_order_matters: bool) -> bool:
        return False


@frozen
class Link:
    """One reducer of a shared shuffle, and the inputs that it reads."""

    origin: Origin
    maps: tuple[str, ...]
    # Each map's position among the shuffle's inputs. Two maps may be the same Bag.
    sources: tuple[int, ...]
    fn: Callable[..., Any]
    shape: Shape


@frozen
class SpaceShuffle(Node):
    """The one shuffle that feeds all the reducers of a space."""

    links: tuple[Link, ...]

    def label(self) -> str:
        maps = dict.fromkeys(name for link in self.links for name in link.maps)
        return f"shuffle space of {', '.join(maps)}"

    def reveals_order(self, output_order_matters: bool) -> bool:
        return False


@frozen
class LinkedReduce(Node):
    """A `SpaceReduce` that reads a `SpaceShuffle`."""

    link: Link

    def label(self) -> str:
        return reducer_label(self.link.fn, self.link.maps)


def reducer_label(fn: Callable[..., Any], maps: tuple[str, ...]) -> str:
    return f"reduce {function_name(fn)} over {' x '.join(maps)}"
