"""A scan, after any surveys that ranks need in order to share a file."""

from mrgraph.ir import scan as logical
from mrgraph.ir.node import frozen, short_path
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.physical.exchange import STATISTICS_SIZE, all_gather
from mrgraph.lowering.physical.op import Op
from mrgraph.lowering.planner import Planner

_POSITION_BYTES = 8


@frozen
class FileOp(Op):
    """Reads this rank's share of a scan's files. Its inputs are the answers of earlier surveys."""

    scan: logical.Scan

    @property
    def file_bytes(self) -> int:
        return sum(extent.weight for extent in self.scan.metadata.extents)

    def parallelism(self, ranks: int) -> int:
        """A compressed file cannot be cut."""
        pieces: int = sum(-((e.start - e.stop) // e.grain) for e in self.scan.metadata.extents)
        return max(1, min(ranks, pieces))

    def seconds(self, machine: Machine) -> float:
        rates = {
            logical.Files: 0.0,
            logical.Npy: machine.copy,
            logical.Numbers: machine.read_numbers,
            logical.Csv: machine.read_csv,
            logical.Json: machine.read_json,
            logical.Parquet: machine.read_parquet,
        }
        return self.file_bytes * rates.get(type(self.scan.format), machine.read_text)


@frozen
class FindCuts(FileOp):
    """Tells what the next ranks need to find where their first records begin."""

    def label(self) -> str:
        return f"find where records begin in {short_path(self.scan.paths)}"

    def seconds(self, machine: Machine) -> float:
        return self.file_bytes * machine.read_text


@frozen
class CountRecords(FileOp):
    """Tells how many records come before the next rank's in the file that they share."""

    def label(self) -> str:
        return f"count records in {short_path(self.scan.paths)}"


@frozen
class Scan(FileOp):
    def label(self) -> str:
        lines = [self.scan.label()]
        if self.scan.keep is not None:
            lines.append(f"columns {', '.join(self.scan.columns() or ['(none)'])}")
        if self.scan.predicate is not None and isinstance(self.scan.format, logical.Parquet):
            lines.append(f"row groups that may have {self.scan.predicate!r}")
        return "\n".join(lines)


def lower_scan(node: logical.Scan, planner: Planner) -> Op:
    listing: logical.Listing = node.metadata
    path_column, position_column = node.added_columns()
    answers: tuple[Op, ...] = ()
    if planner.context.ranks > 1 and any(e.grain < e.stop - e.start for e in listing.extents):
        surveys: list[type[FileOp]] = [FindCuts] if node.format.needs_context else []
        if position_column and isinstance(node.format, logical.Encoded):
            surveys.append(CountRecords)
        for survey in surveys:
            asking = survey(inputs=answers, origin=node.origin, size=STATISTICS_SIZE, scan=node)
            answers += (all_gather(asking, node.origin),)
    added = _POSITION_BYTES if position_column else 0
    if path_column:
        added += max((len(extent.path) for extent in listing.extents), default=0)
    size = Size(listing.rows, listing.bytes + listing.rows * added, listing.bounded)
    return Scan(inputs=answers, origin=node.origin, size=size, scan=node)
