"""Physical operators and the rule for `Table.describe`.

The plan is the same for any columns, which may be unknown until it runs. For the percentiles, all
columns of numbers are stacked into one, grouped by their position, and so are all columns of times.
"""

from mrgraph.ir import describe as logical
from mrgraph.ir.aggregates import Quantile
from mrgraph.ir.node import frozen
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.physical.exchange import STATISTICS_SIZE, gather_to_root
from mrgraph.lowering.physical.op import Op, Partitioning, StreamingOp
from mrgraph.lowering.planner import Planner
from mrgraph.lowering.rules.quantiles import select_quantiles

# The columns that `Unpivot` yields.
POSITION, VALUE = "column", "value"


@frozen
class Summarize(Op):
    """Yields one record: the schema, the number of rows, and the aggregates' partial states."""

    def label(self) -> str:
        return "summarize on each rank"

    def seconds(self, machine: Machine) -> float:
        return self.input_size.bytes * machine.row


@frozen
class Unpivot(StreamingOp):
    """Yields a row for each value of the columns of times if `times`, or else of numbers."""

    times: bool

    def label(self) -> str:
        return f"unpivot {'times' if self.times else 'numbers'}"


@frozen
class Describe(Op):
    """Builds the result from the summaries at port 0 and the percentiles at the other ports."""

    # The names of the percentiles' rows, which are also their columns in the input.
    percentiles: tuple[str, ...]


def lower_describe(node: logical.Describe, planner: Planner, source: Op) -> Op:
    origin, keys = node.origin, (POSITION,)
    quantiles = {f"{100 * q:.12g}%": Quantile(column=VALUE, q=q) for q in node.percentiles}
    inputs: list[Op] = [Summarize(inputs=(source,), origin=origin, size=STATISTICS_SIZE)]
    for times in (False, True) if quantiles else ():
        # Nothing is known of the types here, so each kind is guessed to be half of the data.
        rows = Unpivot(inputs=(source,), origin=origin, size=source.size.scaled(0.5), times=times)
        named, partitioning = tuple(quantiles.items()), Partitioning(keys)
        inputs += [
            select_quantiles(planner, rows, origin, keys, named, partitioning, STATISTICS_SIZE)
        ]
    return Describe(
        inputs=tuple(gather_to_root(op, origin, "statistics") for op in inputs),
        origin=origin,
        size=STATISTICS_SIZE,
        percentiles=tuple(quantiles),
    )
