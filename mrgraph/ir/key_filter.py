"""Logical nodes for a runtime filter, which drops rows that cannot match in a later merge.

Only the planner adds these nodes.
"""

from mrgraph.ir.node import Node, SameColumns, frozen


@frozen
class KeySet(Node):
    """Summarizes the values of some key columns, for every rank."""

    keys: tuple[str, ...]

    def label(self) -> str:
        return f"set of {', '.join(self.keys)}"

    def reveals_order(self, output_order_matters: bool) -> bool:
        return False


@frozen
class KeyFilter(SameColumns):
    """Keeps the rows of its first input whose keys are in the `KeySet` that is its second input.

    It may keep any other row too, so the merge that it serves must still follow.
    """

    keys: tuple[str, ...]
    # The share of the rows that it is expected to keep.
    selectivity: float

    def label(self) -> str:
        return f"runtime filter on {', '.join(self.keys)}"

    def reveals_order(self, output_order_matters: bool) -> bool:
        return output_order_matters
