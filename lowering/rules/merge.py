"""Merging. Rows stay put if they can, a side known to be small is broadcast, and else:

    each side -> survey -> choose routing -> route -> deliver -> join
             \\------------------------------/

A side is *tracked* if the result tells which of its rows matched, yet each may be copied to
several ranks. Its rows are numbered, the joins report the numbers that matched to the rank they
came from, and the rows are settled there.
"""

from collections.abc import Sequence
from typing import Literal

from mrgraph.data.batch import KEY
from mrgraph.ir.map import selection
from mrgraph.ir.merge import EITHER, LEFT, RIGHT, SIDE_NAMES, SIDES, Merge
from mrgraph.ir.node import frozen
from mrgraph.lowering.cost.joins import lighter_side, shown, side_to_broadcast, weight
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.physical.exchange import STATISTICS_SIZE, Exchange, all_gather, gather_to_root
from mrgraph.lowering.physical.op import Layout, Op, Partitioning, StreamingOp
from mrgraph.lowering.planner import Planner
from mrgraph.lowering.rules.arrange import Concat
from mrgraph.lowering.rules.map import map_op
from mrgraph.lowering.rules.sort import is_sorted

# Up to this many ranks, each reads all the surveys itself, which saves a superstep.
_MAX_RANKS_CHOOSING = 16
_SAMPLED_ROWS = 2048
_SAMPLED_BAND_ROWS = 16384
_LEAST_SAMPLED_ROWS = 256
_SAMPLED_ROWS_IN_ALL = 1 << 18
# A side this light is broadcast without a look at the other.
_TRIFLING_BYTES = 1 << 16
_WHERE_SELECTIVITY = 0.1

Method = Literal["hash", "sort", "band", "nested loop"]


@frozen
class Join(Op):
    """Joins this rank's rows of (left, right). A third input, if any, is the routing."""

    merge: Merge
    method: Method
    reason: str
    # The side that passes through an index of the other. If None, both are held first.
    streamed: int | None = None
    tracked: tuple[bool, ...] = (False, False)
    # Whether each side comes in the order of its keys, unless its `Route` moved rows.
    in_order: tuple[bool, ...] = (False, False)
    disturbed_by: tuple[Op | None, ...] = (None, None)

    def label(self) -> str:
        lines = [self.merge.label(), f"{self.method} join: {self.reason}"]
        if self.method == "sort":
            lines += [f"sort the {SIDE_NAMES[s]} side" for s in SIDES if not self.in_order[s]]
        return "\n".join(lines)

    def streams(self, port: int) -> bool:
        return port == self.streamed

    def seconds(self, machine: Machine) -> float:
        sides = [source.size for source in self.inputs[:2]]
        indexed, rows = min(size.rows for size in sides), sum(size.rows for size in sides)
        if self.method == "nested loop":
            return sides[LEFT].rows * sides[RIGHT].rows * machine.match
        sorted_rows = sum(sides[side].rows for side in SIDES if not self.in_order[side])
        preparing = indexed * machine.build if self.method == "hash" else sorted_rows * machine.sort
        return preparing + rows * machine.match + self.size.bytes * machine.copy


@frozen
class MeasureSide(Op):
    """Yields this rank's size and types, and a sample of its keys."""

    keys: tuple[str, ...]
    rows: int

    def label(self) -> str:
        return "measure, and sample keys" if self.keys else "measure"


@frozen
class ChooseRouting(Op):
    """From both sides' surveys. Unless the rows go by key, it counts as having scattered them."""

    merge: Merge
    # By key: where each side is to go, and the partitioning that it has if that is the same.
    wanted: tuple[Partitioning, ...] = ()
    present: tuple[Partitioning | None, ...] = (None, None)
    memory: int

    def label(self) -> str:
        return "choose routing"


@frozen
class Route(StreamingOp):
    """Addresses one side by the routing at its second port. It has scattered rows if any move."""

    choice: ChooseRouting
    side: int
    in_order: bool

    def label(self) -> str:
        return f"route the {SIDE_NAMES[self.side]} side"

    def seconds(self, machine: Machine) -> float:
        stays = self.choice.present[self.side] is not None
        return 0.0 if stays else self.size.rows * machine.route + self.size.bytes * machine.copy


@frozen
class Deliver(Exchange):
    """Carries what a `Route` addressed. Only that knows whether it amounts to a shuffle."""


@frozen
class NumberRows(StreamingOp):
    def label(self) -> str:
        return "number rows"


@frozen
class SplitJoinOutput(StreamingOp):
    """Of a join's output: one side's reports, addressed to their rows' ranks; or else the rest."""

    side: int | None

    def label(self) -> str:
        return "joined rows" if self.side is None else f"{SIDE_NAMES[self.side]} rows that matched"


@frozen
class EmitUnmatched(StreamingOp):
    """What a tracked side gives apart from pairs. Its inputs: rows, reports and the routing."""

    merge: Merge
    side: int

    def label(self) -> str:
        having = "with a" if self.merge.how == "semi" else "with no"
        return f"{SIDE_NAMES[self.side]} rows {having} match"


def lower_merge(node: Merge, planner: Planner, *sources: Op) -> Op:
    return _Rule(node, planner, sources).lower()


class _Rule:
    def __init__(self, merge: Merge, planner: Planner, sources: Sequence[Op]) -> None:
        # An operator that kept the node's inputs would keep the whole graph.
        self.merge, self.planner, self.origin = merge.replace(inputs=()), planner, merge.origin
        self.ranks = planner.context.ranks
        self.sides = [self._narrowed(side, sources[side]) for side in SIDES]
        self.sizes = [source.size for source in self.sides]
        self.is_equi = bool(merge.keys[LEFT]) and merge.within is None

    def lower(self) -> Op:
        merge, sides = self.merge, self.sides
        wanted = self._partitionings()
        if merge.partitioner and wanted:
            moved = [self.planner.partitioned(sides[s], *wanted[s][:2], self.origin) for s in SIDES]
            return self._in_place(moved, wanted, "placed by the partitioner")
        placed = [bool(wanted) and sides[s].layout.partitioning == wanted[s] for s in SIDES]
        if self.ranks == 1:
            return self._in_place(sides, wanted if all(placed) else (), "there is one rank")
        if merge.strategy == "broadcast":
            free = [side for side in SIDES if not merge.emits_by_match(side)]
            side = free[0] if len(free) == 1 else self._smaller_side()
            return self._broadcast(RIGHT if side is None else side, "as asked")
        if all(placed):
            return self._in_place(sides, wanted, "both sides are placed by their keys")
        if merge.strategy == "auto" and self.is_equi:
            side = side_to_broadcast(
                merge, self.sizes, placed, self.ranks, self.planner.context.memory
            )
            if side is not None and self._is_surely_small(side):
                return self._broadcast(side, f"it has about {shown(self.sizes[side])}")
        return self._routed(wanted)

    def _narrowed(self, side: int, source: Op) -> Op:
        if (names := self.merge.reads(side)) is None:
            return source
        return self.planner.memoized(
            (selection, source, names),
            lambda: map_op(source, self.origin, selection(names, self.origin)),
        )

    def _is_surely_small(self, side: int) -> bool:
        size, other = self.sizes[side], self.sizes[1 - side]
        return size.bounded and (other.bounded or weight(size) <= _TRIFLING_BYTES)

    def _smaller_side(self) -> int | None:
        side = lighter_side(self.sizes)
        return side if self._is_surely_small(side) else None

    def _partitionings(self) -> tuple[Partitioning, ...]:
        """Where each side must be: as the heavier is already, if by some of the equal keys."""
        keys = [self.merge.equal_keys(side) for side in SIDES]
        if not keys[LEFT]:
            return ()
        heavier = 1 - lighter_side(self.sizes)
        for side in () if self.merge.partitioner else (heavier, 1 - heavier):
            present = self.sides[side].layout.partitioning
            if present and set(present.keys) <= set(keys[side]):
                places = [keys[side].index(name) for name in present.keys]
                wanted = tuple(
                    Partitioning(tuple(names[place] for place in places), present.partitioner)
                    for names in keys
                )
                # A user's partitioner may not suit keys that it was not written for.
                other = self.sides[1 - side].layout.partitioning
                if not present.partitioner or (other and other[:2] == wanted[1 - side][:2]):
                    return wanted
        return tuple(Partitioning(names, self.merge.partitioner) for names in keys)

    def _has_order(self, side: int, source: Op) -> bool:
        return self.is_equi and is_sorted(source, tuple((k, False) for k in self.merge.keys[side]))

    def _method(self, sorts: bool) -> Method:
        if not self.is_equi:
            return "nested loop" if self.merge.within is None else "band"
        return "sort" if sorts else "hash"

    def _in_place(self, sides: Sequence[Op], wanted: Sequence[Partitioning], reason: str) -> Op:
        in_order = tuple(self._has_order(side, sides[side]) for side in SIDES)
        strategy = self.merge.strategy
        method = self._method(strategy == "sort" or (strategy == "auto" and all(in_order)))
        if method == "sort" and all(in_order):
            reason += ", and both sides are in order"
        built = None if method == "sort" else self._smaller_side()
        streams = built is not None and not isinstance(sides[1 - built], Exchange)
        return Join(
            inputs=tuple(sides),
            origin=self.origin,
            layout=self._layout(wanted, method),
            size=self._size(),
            merge=self.merge,
            method=method,
            reason=reason,
            streamed=1 - built if streams and built is not None else None,
            in_order=in_order,
        )

    def _broadcast(self, side: int, reason: str) -> Op:
        tracked = tuple(s == side and self.merge.emits_by_match(s) for s in SIDES)
        sides = self._numbered(tracked)
        inputs = list(sides)
        inputs[side] = self.planner.memoized(
            (all_gather, sides[side]),
            lambda: all_gather(sides[side], self.origin, "broadcast", shared=True),
        )
        staying = sides[1 - side].layout.renamed(self._names(1 - side)).partitioning
        join = Join(
            inputs=tuple(inputs),
            origin=self.origin,
            layout=Layout(None if any(tracked) else staying),
            size=self._size(),
            merge=self.merge,
            method=self._method(sorts=False),
            reason=f"broadcast the {SIDE_NAMES[side]} side, {reason}",
            streamed=1 - side,
            tracked=tracked,
        )
        return self._settled(join, sides, self._routing(sides, ())[1]) if any(tracked) else join

    def _routed(self, wanted: tuple[Partitioning, ...]) -> Op:
        merge, origin = self.merge, self.origin
        # A band join cuts the side that it watches, if it watches only one, and never copies that.
        may_copy = not self.is_equi and (merge.within is None or merge.how == "outer")
        tracked = tuple(may_copy and merge.emits_by_match(side) for side in SIDES)
        sides = self._numbered(tracked)
        choice, routing = self._routing(sides, wanted if self.is_equi else ())
        method = self._method(merge.strategy == "sort")
        in_order = [method == "sort" and self._has_order(s, sides[s]) for s in SIDES]
        # Stretches of one order, taken by sending rank, are still in that order.
        keeps_order = [in_order[s] and sides[s].layout.ordered_globally for s in SIDES]
        routes = [
            Route(
                inputs=(sides[side], routing),
                origin=origin,
                size=self.sizes[side],
                choice=choice,
                side=side,
                in_order=keeps_order[side],
            )
            for side in SIDES
        ]
        unless_broken_by = frozenset({choice})
        kept = [
            partitioning._replace(unless_broken_by=unless_broken_by)
            for partitioning in choice.wanted
        ]
        join = Join(
            inputs=(*map(self._delivered, routes), routing),
            origin=origin,
            layout=self._layout(kept, method),
            size=self._size(),
            merge=merge,
            method=method,
            reason=self._why_routed(),
            tracked=tracked,
            in_order=tuple(
                keeps_order[s] or (in_order[s] and bool(choice.present[s])) for s in SIDES
            ),
            disturbed_by=tuple(None if keeps_order[s] else routes[s] for s in SIDES),
        )
        return self._settled(join, sides, routing) if any(tracked) else join

    def _why_routed(self) -> str:
        if not self.is_equi:
            return (
                "on a grid of ranks" if self.merge.within is None else "ranges cut by a histogram"
            )
        if self.merge.strategy != "auto":
            return "as asked; hot keys are split"
        if self.merge.how == "outer":
            return "an outer merge goes by key; hot keys are split"
        return "no side is known to be small; broadcast if one measures so, else split hot keys"

    def _delivered(self, route: Route) -> Op:
        choice, side = route.choice, route.side
        if choice.wanted:
            how = f"by {', '.join(choice.wanted[side].keys)}"
        else:
            how = "on a grid" if self.merge.within is None else "by range"
        stays = (present := choice.present[side]) is not None and not present.unless_broken_by
        return Deliver(
            inputs=(route,),
            origin=self.origin,
            size=STATISTICS_SIZE if stays else route.size,
            route="addressed",
            purpose="broadcast" if stays else "shuffle",
            ordered=route.in_order,
            description="only the rows that other ranks need" if stays else how,
        )

    def _numbered(self, tracked: Sequence[bool]) -> list[Op]:
        return [
            NumberRows(inputs=(source,), origin=self.origin, size=source.size) if wanted else source
            for source, wanted in zip(self.sides, tracked, strict=True)
        ]

    def _routing(
        self, sides: Sequence[Op], wanted: tuple[Partitioning, ...]
    ) -> tuple[ChooseRouting, Op]:
        """The choice, and the operator that gives it on every rank."""
        origin, everywhere = self.origin, self.ranks <= _MAX_RANKS_CHOOSING
        most = _SAMPLED_ROWS if self.is_equi else _SAMPLED_BAND_ROWS
        rows = max(_LEAST_SAMPLED_ROWS, min(most, _SAMPLED_ROWS_IN_ALL // self.ranks))
        surveys, present = [], []
        for side, source in enumerate(sides):
            sampled = min(rows * self.ranks, source.size.rows)
            keys, size = self.merge.keys[side], Size(sampled, 16 * sampled)
            survey = MeasureSide(inputs=(source,), origin=origin, size=size, keys=keys, rows=rows)
            surveys.append(
                (all_gather if everywhere else gather_to_root)(survey, origin, "statistics")
            )
            has = source.layout.partitioning
            present.append(has if has and wanted and has[:2] == wanted[side][:2] else None)
        choice = ChooseRouting(
            inputs=tuple(surveys),
            origin=origin,
            size=STATISTICS_SIZE,
            merge=self.merge,
            wanted=wanted,
            present=tuple(present),
            memory=self.planner.context.memory,
        )
        return choice, choice if everywhere else all_gather(choice, origin)

    def _settled(self, join: Join, sides: Sequence[Op], routing: Op) -> Op:
        origin = self.origin
        parts: list[Op] = [
            SplitJoinOutput(inputs=(join,), origin=origin, size=join.size, side=None)
        ]
        for side in (side for side in SIDES if join.tracked[side]):
            size = self.sizes[side]
            numbers = Size(size.rows, 8 * size.rows)
            reports = Exchange(
                inputs=(SplitJoinOutput(inputs=(join,), origin=origin, size=numbers, side=side),),
                origin=origin,
                size=numbers,
                route="addressed",
                purpose="statistics",
                description="back to the rows' ranks",
            )
            inputs = (sides[side], reports, routing)
            parts.append(
                EmitUnmatched(inputs=inputs, origin=origin, size=size, merge=self.merge, side=side)
            )
        return Concat(inputs=tuple(parts), origin=origin, size=join.size, in_order=False)

    def _names(self, side: int) -> dict[str, str]:
        """The result's columns that hold one side's values in every row, by their names there."""
        merge = self.merge
        if not merge.tabular:
            return {KEY: KEY}
        outputs = merge.outputs or ()
        names = {old: new for new, source, old in outputs if source == EITHER}
        if not merge.keeps_unmatched(1 - side):
            if not merge.keeps_unmatched(side):
                equal = dict(zip(merge.equal_keys(1 - side), merge.equal_keys(side), strict=True))
                names |= {equal[old]: new for new, s, old in outputs if s != side and old in equal}
            names |= {old: new for new, source, old in outputs if source == side}
        return names

    def _layout(self, partitionings: Sequence[Partitioning], method: Method) -> Layout:
        merge = self.merge
        found = [
            Layout(p).renamed(self._names(s)).partitioning for s, p in enumerate(partitionings)
        ]
        # Unmatched rows that are not in their places among the pairs break the order.
        is_ordered = not merge.keeps_unmatched(RIGHT) and (
            merge.how != "left" or merge.where is None
        )
        order = tuple((key, False) for key in merge.keys[LEFT] if method == "sort" and is_ordered)
        order = Layout(order=order).renamed(self._names(LEFT)).order
        return Layout(next(filter(None, found), None), order)

    def _size(self) -> Size:
        left, right = self.sizes
        if not self.merge.gives_pairs:
            return left
        rows = max(left.rows, right.rows)
        if not self.merge.keys[LEFT]:
            rows = left.rows * right.rows * _WHERE_SELECTIVITY
        return Size(rows, rows * sum(size.bytes / max(size.rows, 1) for size in self.sizes))
