"""`ShuffleSpace`, which feeds many reducers from many Bags through one shuffle."""

from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import Any, TypeVar

from mrgraph.api.arguments import check_callable
from mrgraph.api.bag_and_table import Bag, pairs_of
from mrgraph.ir.node import caller_origin
from mrgraph.ir.space import Shape, SpaceReduce

T = TypeVar("T")


class ShuffleSpace:
    """Named Bags of `(key, value)` pairs, called maps, for reducers over their cross product.

    Reducers of one space that are computed together share one shuffle. A pair is sent to a rank
    only once, however many reducers use it there.
    """

    def __init__(self, /, **maps: Bag[Any]) -> None:
        if not maps:
            raise TypeError("ShuffleSpace needs Bags of pairs, each given as name=bag")
        origin = caller_origin("ShuffleSpace")
        self._maps = {name: pairs_of(bag, origin) for name, bag in maps.items()}
        self._identity = object()

    def __repr__(self) -> str:
        return f"<ShuffleSpace of {', '.join(self._maps)}>"

    def reduce(
        self, fn: Callable[..., Iterable[T]], *maps: str, shape: Mapping[str, int] | None = None
    ) -> Bag[T]:
        """Calls `fn((key, values), ...)` for every combination of one key from each named map.

        Returns a Bag of all the records that `fn` yields. Each call has its own lists, but shares
        the values in them with other calls. `shape` fixes the number of partitions of some maps,
        and the planner divides the remaining ranks among the other maps.
        """
        check_callable("reduce", fn)
        if not maps:
            raise TypeError(f"reduce needs the names of its maps, out of {list(self._maps)}")
        self._require_maps(maps)
        if len(set(maps)) < len(maps):
            raise ValueError(
                f"reduce names a map twice in {list(maps)}: to cross a Bag with itself, give it to"
                " the space under two names"
            )
        return Bag(
            SpaceReduce(
                inputs=tuple(self._maps[name] for name in maps),
                origin=caller_origin("reduce"),
                space=self._identity,
                maps=maps,
                fn=fn,
                shape=() if shape is None else self._parse_shape(shape),
            )
        )

    def _require_maps(self, names: Iterable[str]) -> None:
        for name in names:
            if not isinstance(name, str):
                raise TypeError(f"reduce takes the names of maps, not {name!r:.80}")
            if name not in self._maps:
                raise KeyError(f"reduce: there is no map {name!r}; there are {list(self._maps)}")

    def _parse_shape(self, shape: Mapping[str, Any]) -> Shape:
        if not isinstance(shape, Mapping):
            raise TypeError(f"shape must be a dict from map names to lengths, not {shape!r:.80}")
        self._require_maps(shape)
        for name, length in shape.items():
            if not isinstance(length, Integral) or int(length) < 1:
                raise ValueError(f"shape[{name!r}] must be a positive integer, not {length!r}")
        return tuple((name, int(shape[name])) for name in self._maps if name in shape)
