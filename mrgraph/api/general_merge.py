"""`mrgraph.merge`, the general merge of the Map-Reduce-Merge model."""

from typing import Any, Final

from mrgraph.api.arguments import check_callable
from mrgraph.api.bag_and_table import Bag, pairs_of
from mrgraph.ir.general_merge import GeneralMerge, KeyIterator, Merger, Processor, Selector, Walk
from mrgraph.ir.node import caller_origin

NESTED_LOOP: Final = Walk.NESTED_LOOP


def merge(
    left: Bag[Any],
    right: Bag[Any],
    merger: Merger,
    *,
    selector: Selector | None = None,
    left_processor: Processor | None = None,
    right_processor: Processor | None = None,
    iterator: KeyIterator | None = None,
) -> Bag[Any]:
    """Runs Map-Reduce-Merge over two Bags of (key, value) pairs.

    Each rank has one partition of each Bag, sorted by key, and runs one merger.

    - `selector(merger_number, n_left, n_right)` returns `(left_ids, right_ids)`: the partitions
      that the merger on a rank reads. By default, a merger reads the two with its own number.
    - `left_processor(pair)` and `right_processor(pair)` see each pair once, and yield records.
    - `iterator(left_key, right_key)` returns `(advance_left, advance_right)` after those two keys
      are visited. The default is a sort-merge walk, which visits equal keys only. `NESTED_LOOP`
      visits all combinations.
    - `merger(left_pair, right_pair)` yields records. It is called for every combination of pairs
      under the two keys that are visited.
    """
    check_callable(
        "merge",
        merger,
        selector=selector,
        left_processor=left_processor,
        right_processor=right_processor,
        iterator=None if iterator is NESTED_LOOP else iterator,
    )
    origin = caller_origin("merge")
    return Bag(
        GeneralMerge(
            inputs=(pairs_of(left, origin), pairs_of(right, origin)),
            origin=origin,
            merger=merger,
            selector=selector,
            processors=(left_processor, right_processor),
            iterator=iterator,
        )
    )
