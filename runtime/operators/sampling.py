"""Samples the sources of large merges, to learn how selective their filters and keys are.

Rank 0 does this before a run. The results only guide the planner, so an error in a sample is
ignored, and the run reports it if it matters.
"""

import contextlib
import math
from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from mrgraph.data import keys
from mrgraph.data.batch import Batch, concat
from mrgraph.ir.expr import Col, Expr
from mrgraph.ir.expr_analysis import columns_of, substitute
from mrgraph.ir.map import Filter, Map, Project
from mrgraph.ir.merge import SIDES, Merge
from mrgraph.ir.node import Node, post_order
from mrgraph.ir.scan import Listing, Scan, ScanRequest, SplitRange
from mrgraph.lowering.cost.samples import KeyStatistics, Sampled
from mrgraph.lowering.rewrites.lineage import copied_columns, filterable_columns
from mrgraph.runtime.algorithms.filtering import Predicate

# If every source has fewer rows than this, no plan can be much better than another.
MIN_SOURCE_ROWS = 100_000
# A sample has this many rows from each of a few places, and one more place for each so many splits.
_ROWS_PER_PLACE = 4096
_SPLITS_PER_PLACE = 100
_MAX_PLACES = 4
# Long rows make a sample shorter, because it lies outside the memory budget.
_MAX_BYTES_PER_PLACE = 1 << 20
_BLOCK_BYTES = 1 << 16
# With fewer repeated values than this, a sample says little about how many values there are.
_MIN_REPEATS = 8


def sample_sources(sinks: Sequence[Node], metadata: Mapping[Node, Any]) -> dict[Node, Sampled]:
    """Returns statistics for the cheap scans that feed merges, and for the filters after them."""
    key_columns = _key_columns(post_order(sinks))
    scans = [node for node in key_columns if isinstance(node, Scan) and node in metadata]
    if all(metadata[scan].rows < MIN_SOURCE_ROWS for scan in scans):
        return {}
    filters = _filters_by_scan(list(reversed(key_columns)))
    statistics: dict[Node, Sampled] = {}
    for scan in scans:
        if scan.source.is_cheap_to_read and metadata[scan].splits:
            with contextlib.suppress(Exception):
                statistics |= _sampled(scan, metadata[scan], key_columns[scan], filters[scan])
    return statistics


def _key_columns(nodes: Sequence[Node]) -> dict[Node, set[str]]:
    """Returns the columns that become a merge's keys, for each node that feeds a merge of Tables.

    Consumers come before their inputs in the result.
    """
    found: dict[Node, set[str]] = {}
    for node in reversed(nodes):
        is_merge = isinstance(node, Merge) and node.tabular
        for port, source in enumerate(node.inputs) if is_merge or node in found else ():
            names = found.setdefault(source, set())
            names.update(filterable_columns(node, port, found.get(node, ())).values())
            if isinstance(node, Merge) and port in SIDES:
                names.update(node.equality_keys(port))
    return {node: found[node] for node in reversed(nodes) if node in found}


def _filters_by_scan(nodes: Sequence[Node]) -> dict[Node, dict[Node, tuple[Expr, ...]]]:
    """Returns the filters that only copy and test a scan's columns.

    Each comes with the conditions of the filters before it and then its own, in the scan's names.
    """
    filters: dict[Node, dict[Node, tuple[Expr, ...]]] = {}
    chains: dict[Node, tuple[Node, dict[str, str], tuple[Expr, ...]]] = {}
    for node in nodes:
        if isinstance(node, Scan):
            filters[node] = {}
            chains[node] = node, {name: name for name in node.source.column_names or ()}, ()
        elif isinstance(node, Map) and node.inputs[0] in chains:
            scan, names, conditions = chains[node.inputs[0]]
            step = node.steps[0]
            if isinstance(step, Project):
                copied = copied_columns(step, [*names, *dict(step.outputs)])
                names = {new: names[old] for new, old in copied.items() if old in names}
            elif isinstance(step, Filter) and columns_of(step.condition).issubset(names):
                renamed = {name: Col(name=names[name]) for name in columns_of(step.condition)}
                conditions += (substitute(step.condition, renamed),)
                filters[scan][node] = conditions
            else:
                continue
            chains[node] = scan, names, conditions
    return filters


def _sampled(
    scan: Scan,
    listing: Listing,
    key_columns: Collection[str],
    filters: Mapping[Node, tuple[Expr, ...]],
) -> dict[Node, Sampled]:
    key_names = [name for name in scan.source.column_names or () if name in key_columns]
    tested = (name for conditions in filters.values() for name in columns_of(conditions[-1]))
    sample = _read_sample(scan.replace(keep=(*key_names, *tested), predicate=None), listing)
    statistics: dict[Node, Sampled] = {
        scan: Sampled(keys={n: _key_statistics(sample[n], listing.rows) for n in key_names})
    }
    passing: dict[Expr, Batch] = {}
    for node, conditions in filters.items():
        before = passing[conditions[-2]] if len(conditions) > 1 else sample
        after = before.take(Predicate(conditions[-1]).matching_rows(before))
        passing[conditions[-1]] = after
        # Half a row stands for the rows that a sample may just have missed.
        statistics[node] = Sampled(max(after.rows, 0.5) / max(before.rows, 1))
    return statistics


def _read_sample(scan: Scan, listing: Listing) -> Batch:
    """Reads the first rows of a few splits that are spread over the listing."""
    request = ScanRequest(scan, _BLOCK_BYTES, batch_bytes=4 * _BLOCK_BYTES)
    count = min(-(-len(listing.splits) // _SPLITS_PER_PLACE), _MAX_PLACES)
    batches = []
    for place in range(count):
        number = (2 * place + 1) * len(listing.splits) // (2 * count)
        split = listing.splits[number]
        part = SplitRange(
            number, split, split.start, min(split.start + _ROWS_PER_PLACE, split.stop)
        )
        room = _MAX_BYTES_PER_PLACE
        for batch in islice(scan.source.read(part, request), _ROWS_PER_PLACE):
            batches.append(
                batch.slice(0, max(batch.rows * room // max(batch.nbytes, 1), 1)).plain()
            )
            if (room := room - batches[-1].nbytes) <= 0:
                break
    return concat(batches)


def _key_statistics(sample: Any, rows: float) -> KeyStatistics:
    """Estimates a column's distinct values from how often the sample repeats one.

    A run of equal values counts as one draw, since sorted data would otherwise seem to have few.
    """
    hashes = keys.hashes([sample])
    draws = 1 + int(np.count_nonzero(hashes[1:] != hashes[:-1]))
    hashes.sort()
    distinct = 1 + int(np.count_nonzero(hashes[1:] != hashes[:-1]))
    run_length = len(hashes) / draws
    runs = rows / run_length
    if len(hashes) >= rows:
        return KeyStatistics(distinct, True, run_length)
    if draws - distinct < _MIN_REPEATS:
        return KeyStatistics(runs, False, run_length)
    # Drawing n times from d equally likely values gives d * (1 - exp(-n / d)) distinct ones.
    low, high = float(distinct), max(runs, distinct)
    while high > 1.01 * low:
        middle = math.sqrt(low * high)
        is_too_few = -middle * math.expm1(-draws / middle) < distinct
        low, high = (middle, high) if is_too_few else (low, middle)
    return KeyStatistics(low, True, run_length)
