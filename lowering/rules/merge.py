"""The lowering rule for `Merge`, which chooses a join strategy.

If both sides are already partitioned by key, no rows move. If one side is known to be small, it is
broadcast. Otherwise the routing is chosen at run time, from runtime statistics:

    each side -> measure -> choose routing -> route -> deliver -> join
             \\-------------------------------/

A side *emits by match* if its rows are emitted according to whether they matched: a preserved side
of an outer join, or the left side of a semi or anti join. If such a side may be replicated, no
single rank sees all of a row's matches. Its rows then get ids, each join sends the ids that matched
back to the rows' own ranks, and `EmitUnmatched` emits the rows there.

The operators are defined in `lowering.physical.merge`.
"""

from collections.abc import Sequence
from dataclasses import replace

from mrgraph.data.batch import KEY
from mrgraph.ir.map import selection
from mrgraph.ir.merge import EITHER, LEFT, RIGHT, SIDE_NAMES, SIDES, Merge
from mrgraph.lowering.cost.joins import cheaper_side, format_size, side_to_broadcast, transfer_cost
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.physical.exchange import STATISTICS_SIZE, Exchange, all_gather, gather_to_root
from mrgraph.lowering.physical.merge import (
    ChooseRouting,
    Deliver,
    EmitUnmatched,
    Join,
    MeasureSide,
    Method,
    NumberRows,
    Route,
    SplitJoinOutput,
)
from mrgraph.lowering.physical.op import Layout, Op, Partitioning
from mrgraph.lowering.planner import Planner
from mrgraph.lowering.rules.arrange import Concat
from mrgraph.lowering.rules.map import map_op
from mrgraph.lowering.rules.sort import is_sorted

# Up to this many ranks, every rank gathers the statistics and chooses the routing itself, which
# saves a superstep.
_MAX_RANKS_FOR_ALL_GATHER = 16
# The sample size per rank and side. It shrinks on many ranks, to limit the total.
_MAX_SAMPLE_ROWS = 2048
_MAX_BAND_SAMPLE_ROWS = 16384
_MIN_SAMPLE_ROWS = 256
_MAX_TOTAL_SAMPLE_ROWS = 1 << 18
# A side with at most this transfer cost counts as small even if the other side's size is a guess.
_TINY_SIDE_BYTES = 1 << 16
_WHERE_SELECTIVITY = 0.1


def lower_merge(node: Merge, planner: Planner, *sources: Op) -> Op:
    return _Rule(node, planner, sources).lower()


class _Rule:
    """The state for lowering one merge."""

    def __init__(self, merge: Merge, planner: Planner, sources: Sequence[Op]) -> None:
        # An operator that held the node's inputs would keep the whole graph alive.
        self.merge, self.planner, self.origin = merge.replace(inputs=()), planner, merge.origin
        self.ranks = planner.context.ranks
        self.sides = [self._projected(side, sources[side]) for side in SIDES]
        self.sizes = [source.size for source in self.sides]
        self.is_equi = bool(merge.keys[LEFT]) and merge.within is None

    def lower(self) -> Op:
        """Returns the plan for the first strategy that applies."""
        merge, sides = self.merge, self.sides
        required = self._partitionings()
        if merge.partitioner and required:
            moved = [
                self.planner.partitioned(sides[s], *required[s][:2], self.origin) for s in SIDES
            ]
            return self._in_place(moved, required, "partitioned by the user's partitioner")
        prepartitioned = [
            bool(required) and sides[s].layout.partitioning == required[s] for s in SIDES
        ]
        if self.ranks == 1:
            return self._in_place(
                sides, required if all(prepartitioned) else (), "there is one rank"
            )
        if merge.strategy == "broadcast":
            replicable = [side for side in SIDES if not merge.emits_by_match(side)]
            side = replicable[0] if len(replicable) == 1 else self._smaller_side()
            return self._broadcast(RIGHT if side is None else side, "as requested")
        if all(prepartitioned):
            return self._in_place(sides, required, "both sides are already partitioned by key")
        if merge.strategy == "auto" and self.is_equi:
            side = side_to_broadcast(
                merge, self.sizes, prepartitioned, self.ranks, self.planner.context.memory
            )
            if side is not None and self._is_known_small(side):
                return self._broadcast(side, f"it has about {format_size(self.sizes[side])}")
        return self._routed(required)

    def _projected(self, side: int, source: Op) -> Op:
        """Projects a side to the columns that the merge reads."""
        if (names := self.merge.required_columns(side)) is None:
            return source
        return self.planner.memoized(
            (selection, source, names),
            lambda: map_op(source, self.origin, selection(names, self.origin)),
        )

    def _is_known_small(self, side: int) -> bool:
        """Returns whether the estimates are reliable enough to treat this side as the small one."""
        size, other = self.sizes[side], self.sizes[1 - side]
        is_other_known = other.bounded or other.sampled
        return size.bounded and (is_other_known or transfer_cost(size) <= _TINY_SIDE_BYTES)

    def _smaller_side(self) -> int | None:
        """Returns the smaller side, or None if the estimates are not reliable enough to tell."""
        side = cheaper_side(self.sizes)
        return side if self._is_known_small(side) else None

    def _partitionings(self) -> tuple[Partitioning, ...]:
        """Returns the partitioning that each side needs, or () if there are no equality keys.

        If a side is already partitioned by a subset of the equality keys, that partitioning is
        reused. The larger side is tried first.
        """
        keys = [self.merge.equality_keys(side) for side in SIDES]
        if not keys[LEFT]:
            return ()
        larger = 1 - cheaper_side(self.sizes)
        for side in () if self.merge.partitioner else (larger, 1 - larger):
            existing = self.sides[side].layout.partitioning
            if existing and set(existing.keys) <= set(keys[side]):
                positions = [keys[side].index(name) for name in existing.keys]
                required = tuple(
                    Partitioning(tuple(names[i] for i in positions), existing.partitioner)
                    for names in keys
                )
                # A user's partitioner may not suit keys that it was not written for.
                other = self.sides[1 - side].layout.partitioning
                if not existing.partitioner or (other and other[:2] == required[1 - side][:2]):
                    return required
        return tuple(Partitioning(names, self.merge.partitioner) for names in keys)

    def _has_order(self, side: int, source: Op) -> bool:
        return self.is_equi and is_sorted(source, tuple((k, False) for k in self.merge.keys[side]))

    def _method(self, sorts: bool) -> Method:
        if not self.is_equi:
            return "nested loop" if self.merge.within is None else "band"
        return "sort" if sorts else "hash"

    def _in_place(self, sides: Sequence[Op], required: Sequence[Partitioning], reason: str) -> Op:
        """Plans a join of rows that are already on the right ranks."""
        in_order = tuple(self._has_order(side, sides[side]) for side in SIDES)
        strategy = self.merge.strategy
        method = self._method(strategy == "sort" or (strategy == "auto" and all(in_order)))
        if method == "sort" and all(in_order):
            reason += ", and both sides are in order"
        build_side = None if method == "sort" else self._smaller_side()
        streams = build_side is not None and not isinstance(sides[1 - build_side], Exchange)
        return Join(
            inputs=tuple(sides),
            origin=self.origin,
            layout=self._layout(required, method),
            size=self._size(),
            merge=self.merge,
            method=method,
            reason=reason,
            streamed=1 - build_side if streams and build_side is not None else None,
            in_order=in_order,
        )

    def _broadcast(self, side: int, reason: str) -> Op:
        """Plans a join that broadcasts `side` as the build side, and streams the other side."""
        has_row_ids = tuple(s == side and self.merge.emits_by_match(s) for s in SIDES)
        sides = self._with_row_ids(has_row_ids)
        inputs = list(sides)
        gather = all_gather(sides[side], self.origin, "broadcast", shared=True)
        narrows = self.is_equi and self.merge.tabular
        inputs[side] = self.planner.memoized(
            (all_gather, sides[side], narrows), lambda: replace(gather, narrows=narrows)
        )
        probe_partitioning = (
            sides[1 - side].layout.renamed(self._output_names(1 - side)).partitioning
        )
        join = Join(
            inputs=tuple(inputs),
            origin=self.origin,
            layout=Layout(None if any(has_row_ids) else probe_partitioning),
            size=self._size(),
            merge=self.merge,
            method=self._method(sorts=False),
            reason=f"broadcast the {SIDE_NAMES[side]} side, {reason}",
            streamed=1 - side,
            has_row_ids=has_row_ids,
        )
        return (
            self._with_unmatched(join, sides, self._routing(sides, ())[1])
            if any(has_row_ids)
            else join
        )

    def _routed(self, required: tuple[Partitioning, ...]) -> Op:
        """Plans a join whose routing is chosen at run time."""
        merge, origin = self.merge, self.origin
        # If only one side of a band join emits by match, that side is range-partitioned and never
        # replicated, so it needs no row ids.
        may_replicate = not self.is_equi and (merge.within is None or merge.how == "outer")
        has_row_ids = tuple(may_replicate and merge.emits_by_match(side) for side in SIDES)
        sides = self._with_row_ids(has_row_ids)
        choice, routing = self._routing(sides, required if self.is_equi else ())
        method = self._method(merge.strategy == "sort")
        in_order = [method == "sort" and self._has_order(s, sides[s]) for s in SIDES]
        # A globally sorted side stays sorted if each rank reads its rows in sender order.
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
        output_partitionings = [
            partitioning._replace(unless_broken_by=unless_broken_by)
            for partitioning in choice.required
        ]
        join = Join(
            inputs=(*map(self._delivered, routes), routing),
            origin=origin,
            layout=self._layout(output_partitionings, method),
            size=self._size(),
            merge=merge,
            method=method,
            reason=self._routing_reason(),
            has_row_ids=has_row_ids,
            in_order=tuple(
                keeps_order[s] or (in_order[s] and bool(choice.existing[s])) for s in SIDES
            ),
            order_broken_by=tuple(None if keeps_order[s] else routes[s] for s in SIDES),
        )
        return self._with_unmatched(join, sides, routing) if any(has_row_ids) else join

    def _routing_reason(self) -> str:
        """Returns the reason that the plan shows for a join that is routed at run time."""
        if not self.is_equi:
            return (
                "on a grid of ranks"
                if self.merge.within is None
                else "range-partitioned by a histogram"
            )
        if self.merge.strategy != "auto":
            return "as requested; hot keys are split"
        if self.merge.how == "outer":
            return "an outer merge is routed by key; hot keys are split"
        return "no side is known to be small; broadcast one if it proves small, else split hot keys"

    def _delivered(self, route: Route) -> Op:
        """Returns the exchange after a `Route`. A prepartitioned side sends only its replicas."""
        choice, side = route.choice, route.side
        if choice.required:
            how = f"by {', '.join(choice.required[side].keys)}"
        else:
            how = "on a grid" if self.merge.within is None else "by range"
        stays = (existing := choice.existing[side]) is not None and not existing.unless_broken_by
        return Deliver(
            inputs=(route,),
            origin=self.origin,
            size=STATISTICS_SIZE if stays else route.size,
            route="addressed",
            purpose="broadcast" if stays else "shuffle",
            ordered=route.in_order,
            description="only the rows that other ranks need" if stays else how,
        )

    def _with_row_ids(self, has_row_ids: Sequence[bool]) -> list[Op]:
        """Returns both sides, with row ids added to those that need them."""
        return [
            NumberRows(inputs=(source,), origin=self.origin, size=source.size)
            if needs_ids
            else source
            for source, needs_ids in zip(self.sides, has_row_ids, strict=True)
        ]

    def _routing(
        self, sides: Sequence[Op], required: tuple[Partitioning, ...]
    ) -> tuple[ChooseRouting, Op]:
        """Returns the `ChooseRouting` operator, and the one that yields its result on all ranks."""
        origin, on_all_ranks = self.origin, self.ranks <= _MAX_RANKS_FOR_ALL_GATHER
        max_rows = _MAX_SAMPLE_ROWS if self.is_equi else _MAX_BAND_SAMPLE_ROWS
        rows = max(_MIN_SAMPLE_ROWS, min(max_rows, _MAX_TOTAL_SAMPLE_ROWS // self.ranks))
        gathered, existing = [], []
        for side, source in enumerate(sides):
            sampled = min(rows * self.ranks, source.size.rows)
            keys, size = self.merge.keys[side], Size(sampled, 16 * sampled)
            measure = MeasureSide(inputs=(source,), origin=origin, size=size, keys=keys, rows=rows)
            gathered.append(
                (all_gather if on_all_ranks else gather_to_root)(measure, origin, "statistics")
            )
            current = source.layout.partitioning
            existing.append(
                current if current and required and current[:2] == required[side][:2] else None
            )
        choice = ChooseRouting(
            inputs=tuple(gathered),
            origin=origin,
            size=STATISTICS_SIZE,
            merge=self.merge,
            required=required,
            existing=tuple(existing),
            memory=self.planner.context.memory,
        )
        return choice, choice if on_all_ranks else all_gather(choice, origin)

    def _with_unmatched(self, join: Join, sides: Sequence[Op], routing: Op) -> Op:
        """Returns the joined rows, together with the `EmitUnmatched` of each side with row ids."""
        origin = self.origin
        parts: list[Op] = [
            SplitJoinOutput(inputs=(join,), origin=origin, size=join.size, side=None)
        ]
        for side in (side for side in SIDES if join.has_row_ids[side]):
            size = self.sizes[side]
            ids_size = Size(size.rows, 8 * size.rows)
            matched_ids = Exchange(
                inputs=(SplitJoinOutput(inputs=(join,), origin=origin, size=ids_size, side=side),),
                origin=origin,
                size=ids_size,
                route="addressed",
                purpose="statistics",
                description="matched row ids, to the rows' ranks",
            )
            inputs = (sides[side], matched_ids, routing)
            parts.append(
                EmitUnmatched(inputs=inputs, origin=origin, size=size, merge=self.merge, side=side)
            )
        return Concat(inputs=tuple(parts), origin=origin, size=join.size, in_order=False)

    def _output_names(self, side: int) -> dict[str, str]:
        """Maps a side's columns to the output columns that hold their values in every row."""
        merge = self.merge
        if not merge.tabular:
            return {KEY: KEY}
        outputs = merge.outputs or ()
        names = {old: new for new, source, old in outputs if source == EITHER}
        if not merge.keeps_unmatched(1 - side):
            if not merge.keeps_unmatched(side):
                equal = dict(
                    zip(merge.equality_keys(1 - side), merge.equality_keys(side), strict=True)
                )
                names |= {equal[old]: new for new, s, old in outputs if s != side and old in equal}
            names |= {old: new for new, source, old in outputs if source == side}
        return names

    def _layout(self, partitionings: Sequence[Partitioning], method: Method) -> Layout:
        """Returns the partitioning and the order that the output keeps from the inputs."""
        merge = self.merge
        surviving = [
            Layout(p).renamed(self._output_names(s)).partitioning
            for s, p in enumerate(partitionings)
        ]
        # Unmatched rows break the order if they are emitted separately from the pairs.
        is_ordered = not merge.keeps_unmatched(RIGHT) and (
            merge.how != "left" or merge.where is None
        )
        order = tuple((key, False) for key in merge.keys[LEFT] if method == "sort" and is_ordered)
        order = Layout(order=order).renamed(self._output_names(LEFT)).order
        return Layout(next(filter(None, surviving), None), order)

    def _size(self) -> Size:
        """Estimates the output size.

        With keys, each row of the larger side is assumed to match once.
        """
        left, right = self.sizes
        if (expected := self.merge.expected_rows) is not None:
            widths = [size.bytes / max(size.rows, 1) for size in self.sizes]
            return Size(
                expected, expected * sum(widths[: 1 + self.merge.emits_pairs]), sampled=True
            )
        if not self.merge.emits_pairs:
            return left
        rows = max(left.rows, right.rows)
        if not self.merge.keys[LEFT]:
            rows = left.rows * right.rows * _WHERE_SELECTIVITY
        return Size(rows, rows * sum(size.bytes / max(size.rows, 1) for size in self.sizes))
