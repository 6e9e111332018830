"""Physical operators and rules for repartitioning, concatenation, sampling and type unification."""

from mrgraph.ir import arrange as logical
from mrgraph.ir.node import Origin, frozen
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.physical.exchange import STATISTICS_SIZE, addressed_shuffle, all_gather
from mrgraph.lowering.physical.op import Layout, Op, OrderBlindOp, StreamingOp
from mrgraph.lowering.planner import Planner


@frozen
class CountRows(Op):
    """Yields one record: the running totals of its inputs' rows on this rank, starting with 0."""

    def label(self) -> str:
        return "count rows"


@frozen
class Rebalance(StreamingOp):
    """Assigns rows to ranks in equal shares, by their position over all ranks and all inputs.

    There is one Rebalance for each input, and this one streams input number `input_index`. Port 1
    receives the row counts of all inputs from all ranks.
    """

    input_index: int = 0


@frozen
class Concat(OrderBlindOp):
    """Passes on batches as they arrive or, if `in_order` is true, one input after another."""

    in_order: bool

    def streams(self, port: int) -> bool:
        return not self.in_order


@frozen
class Sample(StreamingOp):
    """Keeps each row with probability `fraction`. Port 1 receives every rank's row count."""

    fraction: float
    seed: int | None

    def label(self) -> str:
        return f"sample {self.fraction:g}"


@frozen
class ListTypes(Op):
    """Yields the distinct schemas of this rank's batches."""

    def label(self) -> str:
        return "list types"


@frozen
class Unify(StreamingOp, OrderBlindOp):
    """Casts batches to a common schema. Port 1 receives the schemas from all ranks."""

    def label(self) -> str:
        return "unify types"


def _gather_row_counts(sources: tuple[Op, ...], origin: Origin) -> Op:
    return all_gather(CountRows(inputs=sources, origin=origin, size=STATISTICS_SIZE), origin)


def _rebalance(sources: tuple[Op, ...], origin: Origin) -> tuple[Op, ...]:
    """Shuffles the sources so that each rank has an equal, contiguous share of their concatenation.

    Returns one operator for each source.
    """
    counts = _gather_row_counts(sources, origin)
    return tuple(
        addressed_shuffle(
            Rebalance(
                inputs=(source, counts), origin=origin, size=source.size, input_index=input_index
            ),
            origin,
            "by position",
            source.layout._replace(partitioning=None) if source.layout.ordered_globally else None,
            ordered=True,
        )
        for input_index, source in enumerate(sources)
    )


def lower_repartition(node: logical.Repartition, planner: Planner, source: Op) -> Op:
    if node.keys:
        return planner.partitioned(source, node.keys, node.partitioner, node.origin)
    return _rebalance((source,), node.origin)[0]


def lower_concat(node: logical.Concat, planner: Planner, *sources: Op) -> Op:
    """Lowers a concatenation. It shuffles only if the order of the rows must be kept."""
    sizes = [source.size for source in sources]
    size = Size(
        sum(size.rows for size in sizes),
        sum(size.bytes for size in sizes),
        all(size.bounded for size in sizes),
    )
    partitioning = sources[0].layout.partitioning
    # Rows that are partitioned by key have no defined order, so they can stay where they are.
    if partitioning and all(source.layout.partitioning == partitioning for source in sources):
        layout = Layout(partitioning)
        return Concat(inputs=sources, origin=node.origin, layout=layout, size=size, in_order=False)
    inputs = _rebalance(sources, node.origin) if node.in_order else sources
    return Concat(inputs=inputs, origin=node.origin, size=size, in_order=node.in_order)


def lower_sample(node: logical.Sample, planner: Planner, source: Op) -> Op:
    return Sample(
        inputs=(source, _gather_row_counts((source,), node.origin)),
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
