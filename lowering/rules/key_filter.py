"""Physical operators and rules for runtime filters.

small side -> collect keys -> all-gather -> build -> filter the large side
"""

from mrgraph.ir import key_filter as logical
from mrgraph.ir.node import frozen
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.physical.exchange import STATISTICS_SIZE, all_gather
from mrgraph.lowering.physical.op import Op, OrderBlindOp, StreamingOp
from mrgraph.lowering.planner import Planner

# Every rank gets every key, in 8 bytes. With more keys than these limits allow, there is no filter.
_MAX_KEYS = 1 << 22
_MEMORY_PER_KEY = 256


@frozen
class CollectKeys(Op):
    """Yields one record with this rank's keys, or with none if there are over `max_keys`."""

    keys: tuple[str, ...]
    max_keys: int

    def label(self) -> str:
        return f"collect {', '.join(self.keys)} for a runtime filter"

    def reveals_order(self, output_order_matters: bool) -> bool:
        return False

    def seconds(self, machine: Machine) -> float:
        return self.input_size.rows * machine.row


@frozen
class BuildKeySet(Op):
    """Yields one record, which is the set of all ranks' keys."""

    # The memory budget of one rank, in bytes.
    memory: int

    def label(self) -> str:
        return "build a bitmap or Bloom filter"


@frozen
class KeyFilter(StreamingOp, OrderBlindOp):
    """Keeps at least the rows whose keys are in the set that arrives at port 1."""

    keys: tuple[str, ...]

    def label(self) -> str:
        return f"runtime filter on {', '.join(self.keys)}"

    def seconds(self, machine: Machine) -> float:
        return self.inputs[0].size.rows * machine.row + self.size.bytes * machine.copy


def lower_key_set(node: logical.KeySet, planner: Planner, source: Op) -> Op:
    context, origin = planner.context, node.origin
    max_keys = min(_MAX_KEYS, context.memory // _MEMORY_PER_KEY)
    rows = min(source.size.rows, max_keys)
    collect = CollectKeys(
        inputs=(source,),
        origin=origin,
        size=Size(rows, 8 * rows),
        keys=node.keys,
        # The keys may all be on a few ranks, so each rank may have several times its share.
        max_keys=min(max_keys, 4 * max_keys // context.ranks),
    )
    gathered = all_gather(collect, origin)
    return BuildKeySet(
        inputs=(gathered,), origin=origin, size=STATISTICS_SIZE, memory=context.memory
    )


def lower_key_filter(node: logical.KeyFilter, planner: Planner, source: Op, key_set: Op) -> Op:
    return KeyFilter(
        inputs=(source, key_set),
        origin=node.origin,
        layout=source.layout,
        size=source.size.filtered(node.selectivity),
        keys=node.keys,
    )
