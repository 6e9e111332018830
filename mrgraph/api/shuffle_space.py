"""Many maps linked to many reducers."""

from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import Any, TypeVar

from mrgraph.api.arguments import check_callable
from mrgraph.api.bag_and_table import Bag, pairs_of
from mrgraph.ir.node import caller_origin
from mrgraph.ir.space import Shape, SpaceReduce

T = TypeVar("T")


class ShuffleSpace:
    """Named Bags of `(key, value)` pairs, whose keys reducers take in every combination.

    Reducers of one space that are computed together share one shuffle, in which a pair crosses to
    a rank once, however many of them use it there.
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
        """All that `fn((key, values), ...)` yields, for every choice of one key from each map.

        Each call has its own lists, but shares the values in them with other calls. `shape` says
        into how many parts to cut some maps; the planner gives the ranks left to the others.
        """
        check_callable("reduce", fn)
        if not maps:
            raise TypeError(f"reduce needs the names of its maps, out of {list(self._maps)}")
        self._require(maps)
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
                shape=() if shape is None else self._checked(shape),
            )
        )

    def _require(self, names: Iterable[str]) -> None:
        for name in names:
            if not isinstance(name, str):
                raise TypeError(f"reduce takes the names of maps, not {name!r:.80}")
            if name not in self._maps:
                raise KeyError(f"reduce: there is no map {name!r}; there are {list(self._maps)}")

    def _checked(self, shape: Mapping[str, Any]) -> Shape:
        if not isinstance(shape, Mapping):
            raise TypeError(f"shape must be a dict from map names to lengths, not {shape!r:.80}")
        self._require(shape)
        for name, length in shape.items():
            if not isinstance(length, Integral) or int(length) < 1:
                raise ValueError(f"shape[{name!r}] must be a whole number from 1, not {length!r}")
        return tuple((name, int(shape[name])) for name in self._maps if name in shape)
