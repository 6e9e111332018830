"""Physical operators for exact quantiles, which never bring a large group's rows to one rank.

The rows of a small group go to the rank that owns its key, which selects the quantiles. A *large*
group, one with a sizeable share of all rows, is first narrowed to the values near its quantiles:

1. Each rank samples its rows. From the samples, rank 0 finds the large groups, and chooses
   *splitters* that divide the values of each into buckets. The values that equal a splitter have a
   bucket of their own.
2. Each rank counts its rows in each bucket. From the totals, rank 0 finds the buckets that hold the
   quantiles, and the quantiles' positions within them.
3. Only the rows of those buckets are sent to the owner. One row stands for a bucket of equal
   values.

The sample decides only how many rows move. The result is exact for any sample.
"""

from mrgraph.ir.aggregates import Quantile
from mrgraph.ir.map import selection
from mrgraph.ir.node import Origin, frozen
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.physical.exchange import STATISTICS_SIZE, all_gather, gather_to_root
from mrgraph.lowering.physical.op import Layout, Op, Partitioning, StreamingOp
from mrgraph.lowering.planner import Planner
from mrgraph.lowering.rules.map import map_op
from mrgraph.lowering.rules.sort import gather_sample

# Each pair is the name of an output column and its quantile. All of them read the same column.
NamedQuantiles = tuple[tuple[str, Quantile], ...]

# The estimated share of its rows that an ungrouped column keeps.
_NARROWED_FRACTION = 0.01


@frozen
class QuantileOp(Op):
    """The base class of the operators that work towards the quantiles of one column."""

    keys: tuple[str, ...]
    quantiles: NamedQuantiles

    @property
    def column(self) -> str:
        return self.quantiles[0][1].columns[0]


@frozen
class ChooseSplitters(QuantileOp):
    """Yields one record with the large groups and their splitters, if the samples have any."""

    def label(self) -> str:
        return "choose splitters for large groups"


@frozen
class AssignBuckets(QuantileOp, StreamingOp):
    """Adds a column with each row's bucket, if port 1 has received splitters."""

    def label(self) -> str:
        return f"find buckets of {self.column}"

    def seconds(self, machine: Machine) -> float:
        return self.size.rows * machine.combine


@frozen
class CountBuckets(Op):
    """Yields one record with this rank's number of rows in each bucket, if there are buckets."""

    def label(self) -> str:
        return "count buckets"


@frozen
class ChooseBuckets(QuantileOp):
    """Chooses the buckets to keep, from the counts at port 0 and the splitters at port 1."""

    def label(self) -> str:
        return "choose buckets"


@frozen
class KeepBuckets(QuantileOp, StreamingOp):
    """Keeps the rows of small groups, and those of the buckets that port 1 names."""

    def label(self) -> str:
        return "keep chosen buckets"


@frozen
class SelectQuantiles(QuantileOp):
    """Yields each key with its quantiles. Port 1, if there is one, receives the chosen buckets."""

    def label(self) -> str:
        lines = (f"{name} = {quantile.label()}" for name, quantile in self.quantiles)
        return "\n".join(["select quantiles", *lines])

    def seconds(self, machine: Machine) -> float:
        return (
            self.input_size.rows * (machine.combine + machine.sort) + self.size.rows * machine.key
        )


def select_quantiles(
    planner: Planner,
    source: Op,
    origin: Origin,
    keys: tuple[str, ...],
    quantiles: NamedQuantiles,
    partitioning: Partitioning | None,
    size: Size,
) -> Op:
    """Returns one row for each key, with `partitioning`, or on rank 0 if that is None."""
    names = tuple(dict.fromkeys([*keys, *quantiles[0][1].columns]))
    rows = map_op(source, origin, selection(names, origin))
    inputs: tuple[Op, ...] = (rows,)
    if partitioning is None:
        kept, buckets = _narrowed(planner, rows, origin, keys, quantiles)
        inputs = gather_to_root(kept, origin, "statistics"), buckets
    elif rows.layout.partitioning != partitioning:
        kept, buckets = _narrowed(planner, rows, origin, keys, quantiles)
        by, partitioner, _ = partitioning
        inputs = planner.partitioned(kept, by, partitioner, origin), buckets
    return SelectQuantiles(
        inputs=inputs,
        origin=origin,
        layout=Layout(partitioning),
        size=size,
        keys=keys,
        quantiles=quantiles,
    )


def _narrowed(
    planner: Planner, rows: Op, origin: Origin, keys: tuple[str, ...], quantiles: NamedQuantiles
) -> tuple[Op, Op]:
    """Returns the rows that the owners need, and the chosen buckets on every rank."""

    def step(cls: type[QuantileOp], size: Size, *inputs: Op) -> Op:
        return cls(inputs=inputs, origin=origin, size=size, keys=keys, quantiles=quantiles)

    by = tuple((name, False) for name in (*keys, *quantiles[0][1].columns))
    sample = gather_sample(rows, by, origin, planner.context.ranks)
    splitters = step(ChooseSplitters, STATISTICS_SIZE, sample)
    bucketed = step(AssignBuckets, rows.size, rows, all_gather(splitters, origin))
    counts = CountBuckets(inputs=(bucketed,), origin=origin, size=STATISTICS_SIZE)
    all_counts = gather_to_root(counts, origin, "statistics")
    buckets = all_gather(step(ChooseBuckets, STATISTICS_SIZE, all_counts, splitters), origin)
    size = rows.size if keys else rows.size.scaled(_NARROWED_FRACTION)
    return step(KeepBuckets, size, bucketed, buckets), buckets
