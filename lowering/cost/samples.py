"""Statistics from a sample of a scan's rows, which rank 0 takes before a run with large merges."""

from collections.abc import Mapping
from typing import NamedTuple


class KeyStatistics(NamedTuple):
    """The estimated number of distinct values in a source's column."""

    distinct: float
    # False if the sample had too few repeats to tell, so that `distinct` is only an upper limit.
    is_measured: bool
    # The mean number of equal values in a row.
    run_length: float


class Sampled(NamedTuple):
    """What a sample says about a scan, or about a filter that follows the scan."""

    # The share of its input rows that the node keeps.
    selectivity: float = 1.0
    keys: Mapping[str, KeyStatistics] = {}
