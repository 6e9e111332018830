"""Makes sure that all ranks have the same in-memory sources and the same constants.

Every rank builds the graph itself, and reads only its share of its own copy of a source. Copies
that differ would lose and repeat rows, and constants that differ would treat each share in its own
way.

The ranks compare fingerprints, and send data only if those differ. A difference in plain values is
then an error. If they differ only in times, in other objects or in the last digits of floats, the
run uses rank 0's.
"""

import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from mrgraph.data import wire
from mrgraph.driver.differences import differ, first_difference
from mrgraph.driver.fingerprint import fingerprint
from mrgraph.ir.constants import with_constants
from mrgraph.ir.identity import digest
from mrgraph.ir.node import Node, post_order, transform
from mrgraph.ir.scan import Scan, Source
from mrgraph.runtime.io.sources.memory import MemorySource
from mrgraph.runtime.transport.base import Transport

T = TypeVar("T")

# The fingerprints of sources whose order cannot change, without and with sorted sets.
_fingerprints: weakref.WeakKeyDictionary[Source, dict[bool, int]] = weakref.WeakKeyDictionary()


class _Ranks(Protocol):
    """The part of the engine that this module uses."""

    transport: Transport

    def collectively(self, action: Callable[[], T]) -> T: ...


def with_equal_constants(
    ranks: _Ranks, sinks: Sequence[Node], constants: dict[Node, list[Any]]
) -> Sequence[Node]:
    """Collective. Returns the graph with the same constants on all ranks, or raises on all.

    `constants` is the result of `constants_by_node`. This needs an open operation.
    """
    own = list(constants.values())
    if _are_equal(ranks, [fingerprint([own])])[0]:
        return sinks
    expected = _from_rank_0(ranks, own)
    assert expected is not None

    def compare() -> None:
        for node, values, expected_values in zip(constants, own, expected, strict=False):
            if differ(values, expected_values) or len(own) != len(expected):
                pairs = (p for p in zip(values, expected_values, strict=False) if differ(*p))
                a, b = next(pairs, (values, expected_values))
                raise ValueError(
                    f"{node.origin.verb} at {node.origin.place} has {a!r:.80} on rank"
                    f" {ranks.transport.rank}, but {b!r:.80} on rank 0. Constants must be the same"
                    " on every rank. Seed random number generators, or use mr.broadcast(x).value"
                )

    ranks.collectively(compare)
    chosen = dict(zip(constants, expected, strict=True))
    return transform(
        sinks, lambda node, old: with_constants(node, chosen[old]) if old in chosen else node
    )


def with_equal_sources(ranks: _Ranks, sinks: Sequence[Node]) -> Sequence[Node]:
    """Collective. Returns the graph with the same in-memory data on all ranks, or raises on all.

    This needs an open operation.
    """
    scans = [node for node in post_order(sinks) if isinstance(node, Scan)]
    for scan in scans:
        if isinstance(scan.source, MemorySource):
            _check_stored_columns(ranks, scan, scan.source)
    scans = list(filter(_data_of, scans))
    for sort_sets in (False, True):
        if not scans:
            return sinks
        are_equal = _are_equal(ranks, [_fingerprint(scan, sort_sets) for scan in scans])
        scans = [scan for scan, is_equal in zip(scans, are_equal, strict=True) if not is_equal]
    copies: dict[Node, Node] = {scan: _with_data_of_rank_0(ranks, scan) for scan in scans}
    return transform(sinks, lambda node, original: copies.get(original, node))


def _check_stored_columns(ranks: _Ranks, scan: Scan, source: MemorySource) -> None:
    """Collective. Reads the columns that the ranks have in different files, to compare them."""
    if not (locations := source.locations(scan)):
        return

    def identify() -> list[int]:
        return [
            digest([location]) if location else fingerprint(source.samples(name))
            for name, location in locations.items()
        ]

    are_equal = _are_equal(ranks, ranks.collectively(identify))
    for name in (name for name, is_equal in zip(locations, are_equal, strict=True) if not is_equal):
        pieces = source.stored_values(name)
        own = ranks.collectively(partial(_checksum, pieces))
        if not _are_equal(ranks, [own])[0]:
            raise ValueError(
                f"{scan.origin.verb} at {scan.origin.place} has other values in the column {name!r}"
                " on some ranks than on others. Every rank must pass the same arrays; for several"
                " files, use read_hdf5, from_map or concat"
            )


def _checksum(pieces: Iterable[pa.Array]) -> int:
    return digest([fingerprint([piece]) for piece in pieces])


def _data_of(scan: Scan) -> Sequence[Sequence[Any]]:
    return scan.source.data(scan) if isinstance(scan.source, MemorySource) else ()


def _fingerprint(scan: Scan, sort_sets: bool) -> int:
    data = _data_of(scan)
    # A source has its own list, but the user may change an array between runs.
    is_fixed = all(isinstance(values, list) for values in data)
    known = _fingerprints.setdefault(scan.source, {}) if is_fixed else {}
    if sort_sets not in known:
        known[sort_sets] = fingerprint(data, sort_sets)
    return known[sort_sets]


def _with_data_of_rank_0(ranks: _Ranks, scan: Scan) -> Scan:
    """Collective. Returns a scan of rank 0's copy, or raises if the copies hold other values."""
    own, rank = _data_of(scan), ranks.transport.rank
    sent = ranks.collectively(lambda: [] if rank else list(map(_compacted, own)))
    expected = _from_rank_0(ranks, sent)
    advice = (
        " Sort values that come from a set or a folder listing, and seed random number generators."
        " For each rank's own data, use from_local or from_local_table"
    )
    place = f"{scan.origin.verb} at {scan.origin.place}"
    if expected is None:
        raise ValueError(
            f"{place} has records that differ by rank, and rank 0's cannot be pickled.{advice}"
        )

    def compare() -> None:
        for values, expected_values in zip(own, expected, strict=True) if rank else ():
            if (position := first_difference(values, expected_values)) is not None:
                raise ValueError(
                    f"{place} has other data on rank {rank} than on rank 0, or the same data in a"
                    f" different order, first at position {position}.{advice}"
                )

    ranks.collectively(compare)
    assert isinstance(scan.source, MemorySource)
    return scan.replace(source=scan.source.with_data(scan, expected)) if rank else scan


def _compacted(values: Any) -> Any:
    """Copies Arrow arrays. A slice would be pickled with all the data of its parent."""
    if isinstance(values, pa.ChunkedArray):
        return pa.chunked_array(map(_compacted, values.chunks), values.type)
    return pa.concat_arrays([values]) if isinstance(values, pa.Array) else values


def _are_equal(ranks: _Ranks, fingerprints: list[int]) -> list[bool]:
    """Collective. Returns, for each of a list of fingerprints, whether all ranks have the same."""
    own = np.array(fingerprints, np.uint64)
    gathered = np.frombuffer(b"".join(ranks.transport.allgather(own.tobytes())), np.uint64)
    return list((gathered.reshape(-1, len(own)) == own).all(axis=0))


def _from_rank_0(ranks: _Ranks, value: T) -> T | None:
    """Collective. Returns rank 0's value, or None if it cannot be pickled."""

    def encode() -> bytes:
        try:
            return b"" if ranks.transport.rank else b"".join(wire.encode_value(value))
        except Exception:
            return b""

    message = bytearray(ranks.transport.broadcast(encode()))
    if not message:
        return None
    is_root = ranks.transport.rank == 0
    return ranks.collectively(lambda: value if is_root else wire.decode_value(memoryview(message)))
