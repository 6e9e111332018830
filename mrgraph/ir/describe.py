"""The logical node that summarizes every column of a Table."""

import pyarrow as pa

from mrgraph.functions import summaries
from mrgraph.ir.node import Node, frozen


@frozen
class Describe(Node):
    """Produces one row for each statistic, on rank 0. The first column names the statistics."""

    # These are distinct and rising, from 0 to 1.
    percentiles: tuple[float, ...]

    def columns(self, *inputs: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return None if inputs[0] is None else summaries.output_names(inputs[0])

    def output_schema(self, *inputs: pa.Schema | None) -> pa.Schema | None:
        return None if inputs[0] is None else summaries.output_schema(inputs[0])

    def reveals_order(self, output_order_matters: bool) -> bool:
        return False
