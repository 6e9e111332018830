"""Physical operators that return computed columns to the rows that they belong to.

A window or an as-of merge works in its own order, but keeps that of its input. The input rows wait
where they are. Only the columns that are needed go through the sort, with each row's *position*:
its rank and its row number there. The results are then sent back, and attached to the waiting rows.
"""

from mrgraph.ir.node import Origin, frozen
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.physical.exchange import addressed_shuffle
from mrgraph.lowering.physical.op import Op, StreamingOp

# The NUL keeps this name apart from users' columns.
POSITION = "\0position"
_BYTES_PER_VALUE = 8


@frozen
class AddPositions(StreamingOp):
    """Keeps only the columns `names`, and adds the column POSITION."""

    names: tuple[str, ...]

    def label(self) -> str:
        return "add row positions"


@frozen
class ReturnRows(StreamingOp):
    """Addresses the columns `names`, or all if that is None, to the rank in each row's position."""

    names: tuple[str, ...] | None

    def label(self) -> str:
        return "route by position"

    def seconds(self, machine: Machine) -> float:
        return self.size.rows * machine.route


@frozen
class AttachColumns(StreamingOp):
    """Adds the columns that port 1 receives to the rows at their positions."""

    # The input columns to leave out.
    dropped: tuple[str, ...]

    def label(self) -> str:
        return "attach columns in row order"

    def seconds(self, machine: Machine) -> float:
        return self.size.rows * machine.sort


def narrow_size(rows: float, columns: int) -> Size:
    """Guesses the size of a few columns and the positions."""
    return Size(rows, rows * _BYTES_PER_VALUE * (columns + 1))


def with_positions(rows: Op, names: tuple[str, ...], origin: Origin) -> Op:
    """Returns the named columns of `rows`, with their positions."""
    return AddPositions(
        inputs=(rows,),
        origin=origin,
        layout=rows.layout.renamed({name: name for name in names}),
        size=narrow_size(rows.size.rows, len(names)),
        names=names,
    )


def returned(results: Op, names: tuple[str, ...] | None, origin: Origin) -> Op:
    """Shuffles the named columns of `results`, or all, to the ranks that their positions name."""
    size = results.size if names is None else narrow_size(results.size.rows, len(names))
    routed = ReturnRows(inputs=(results,), origin=origin, size=size, names=names)
    return addressed_shuffle(routed, origin, "back to each row's rank")


def attached(
    rows: Op,
    results: Op,
    names: tuple[str, ...] | None,
    origin: Origin,
    dropped: tuple[str, ...] = (),
) -> Op:
    """Returns `rows` with the named columns of `results`, which has one row for each position."""
    columns = returned(results, names, origin)
    return AttachColumns(
        inputs=(rows, columns),
        origin=origin,
        layout=rows.layout.without((*(names or ()), *dropped)),
        size=rows.size._replace(bytes=rows.size.bytes + columns.size.bytes),
        dropped=dropped,
    )
