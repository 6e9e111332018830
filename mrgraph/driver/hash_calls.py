"""Warns of functions that call Python's `hash`, on ranks whose hash seeds differ.

Such a function may give equal records different keys. That cannot be an error, since the hash of a
number is the same everywhere, and it cannot be mended, since a process keeps its seed.
"""

from collections.abc import Iterator, Sequence

from mrgraph.ir.identity import functions_of
from mrgraph.ir.node import Node, Origin, post_order
from mrgraph.ir.scan import Scan
from mrgraph.ir.user_code import calls_hash

_ADVICE = (
    "has a function that calls hash(), which gives the same text a different value on each rank."
    " Use zlib.crc32, or start the job with PYTHONHASHSEED=0"
)


def hash_warnings(sinks: Sequence[Node]) -> Iterator[tuple[Origin, str]]:
    """Yields a warning for each node whose function calls `hash`."""
    for node in post_order(sinks):
        # A partitioner's answers are compared between the ranks while it runs.
        partitioner = getattr(node, "partitioner", None)
        functions = [] if isinstance(node, Scan) else functions_of(node)
        if any(calls_hash(function) for function in functions if function is not partitioner):
            yield node.origin, f"{node.origin.verb} {_ADVICE}"
