"""Repartitioning, concatenation, sampling and unifying types."""

from mrgraph.ir import arrange as logical
from mrgraph.ir.node import Origin, frozen
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.physical.exchange import STATISTICS_SIZE, addressed_shuffle, all_gather
from mrgraph.lowering.physical.op import Layout, Op, StreamingOp
from mrgraph.lowering.planner import Planner


@frozen
class CountRows(Op):
    """Yields this rank's number of rows."""

    def label(self) -> str:
        return "count rows"


@frozen
class Rebalance(StreamingOp):
    """Addresses rows by their position over all ranks and all inputs, in equal shares.

    The ports after the first have each input's counts; this operator streams input `part`.
    """

    part: int = 0


@frozen
class Concat(Op):
    """Passes batches as they come; `in_order`, one input's after another's."""

    in_order: bool

    def streams(self, port: int) -> bool:
        return not self.in_order


@frozen
class Sample(StreamingOp):
    """Its second port has the counts of rows."""

    fraction: float
    seed: int | None

    def label(self) -> str:
        return f"sample {self.fraction:g}"


@frozen
class ListTypes(Op):
    """Yields the schemas that this rank saw."""

    def label(self) -> str:
        return "list types"


@frozen
class Unify(StreamingOp):
    """Casts to the types that hold all the schemas at its second port."""

    def label(self) -> str:
        return "unify types"


def _counts(source: Op, origin: Origin) -> Op:
    return all_gather(CountRows(inputs=(source,), origin=origin, size=STATISTICS_SIZE), origin)


def _spread(sources: tuple[Op, ...], origin: Origin) -> tuple[Op, ...]:
    counts = [_counts(source, origin) for source in sources]
    return tuple(
        addressed_shuffle(
            Rebalance(inputs=(source, *counts), origin=origin, size=source.size, part=part),
            origin,
            "by position",
            source.layout._replace(partitioning=None) if source.layout.ordered_globally else None,
            ordered=True,
        )
        for part, source in enumerate(sources)
    )


def lower_repartition(node: logical.Repartition, planner: Planner, source: Op) -> Op:
    if node.keys:
        return planner.partitioned(source, node.keys, node.partitioner, node.origin)
    return _spread((source,), node.origin)[0]


def lower_concat(node: logical.Concat, planner: Planner, *sources: Op) -> Op:
    sizes = [source.size for source in sources]
    size = Size(
        sum(size.rows for size in sizes),
        sum(size.bytes for size in sizes),
        all(size.bounded for size in sizes),
    )
    partitioning = sources[0].layout.partitioning
    # Rows that a shuffle placed have no order to keep.
    if partitioning and all(source.layout.partitioning == partitioning for source in sources):
        layout = Layout(partitioning)
        return Concat(inputs=sources, origin=node.origin, layout=layout, size=size, in_order=False)
    inputs = _spread(sources, node.origin) if node.in_order else sources
    return Concat(inputs=inputs, origin=node.origin, size=size, in_order=node.in_order)


def lower_sample(node: logical.Sample, planner: Planner, source: Op) -> Op:
    return Sample(
        inputs=(source, _counts(source, node.origin)),
        origin=node.origin,
        layout=source.layout,
        size=source.size.scaled(node.fraction),
        fraction=node.fraction,
        seed=node.seed,
    )


def lower_unify(node: logical.Unify, planner: Planner, source: Op) -> Op:
    schemas = all_gather(
        ListTypes(inputs=(source,), origin=node.origin, size=STATISTICS_SIZE), node.origin
    )
    return Unify(inputs=(source, schemas), origin=node.origin, size=source.size)
