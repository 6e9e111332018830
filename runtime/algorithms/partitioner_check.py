"""Checks that a user's partitioner gives a key the same owner on every rank.

One that uses Python's `hash` of text does not, and would split a key's rows between ranks. A
receiver cannot always tell, because two ranks may each keep a key for themselves. So every rank
sends each of its keys, with the owner that it chose, to the rank that the key's canonical hash
picks. That rank calls the partitioner again. If all ranks agree with it, they agree with each
other.
"""

from collections.abc import Iterable

import numpy as np

from mrgraph.data import columns, keys
from mrgraph.data.batch import Batch
from mrgraph.data.columns import Rows
from mrgraph.lowering.physical.op import Partitioning
from mrgraph.runtime.algorithms.shuffling import owner_ranks, scatter

# The column of a request that holds the chosen owners. No column of a user's has this name.
_OWNER = "\0owner"
# The keys that were sent are remembered up to this size, so that most are sent only once.
_MAX_REMEMBERED_BYTES = 1 << 20


def is_check(batch: Batch) -> bool:
    """Returns whether a batch of a shuffle is a request for a check, and not rows."""
    return _OWNER in batch.columns


class PartitionerCheck:
    """Both ends of the check, for one shuffle on one rank."""

    def __init__(self, partitioning: Partitioning, rank: int, ranks: int) -> None:
        self._partitioning, self._rank, self._ranks = partitioning, rank, ranks
        self._sent = keys.KeyIndex()

    def requests(self, batch: Batch, owners: Rows) -> Iterable[Batch]:
        """Returns addressed requests for the keys of a batch whose rows go to `owners`."""
        key_columns = batch.select(self._partitioning.keys or batch.columns).columns
        request = Batch(key_columns | {_OWNER: columns.from_numbers(owners)})
        if self._sent.nbytes > _MAX_REMEMBERED_BYTES:
            self._sent = keys.KeyIndex()
        try:
            _, new_rows = self._sent.insert(list(request.columns.values()))
        except TypeError:  # No operator can group by such values, so none relies on their owners.
            self._sent = keys.KeyIndex()
            return ()
        request = request.take(new_rows)
        checkers = keys.buckets([request[name] for name in key_columns], self._ranks)
        return scatter(request, checkers, self._ranks)

    def verify(self, source: int, request: Batch) -> None:
        """Raises ValueError unless this rank chooses the same owners as rank `source` did."""
        key_batch = request.without(_OWNER)
        chosen = np.array(columns.to_list(request[_OWNER]))
        owners = owner_ranks(key_batch, self._partitioning, self._ranks)
        if len(rows := np.flatnonzero(owners != chosen)):
            row = int(rows[0])
            key = tuple(columns.to_list(column)[row] for column in key_batch.columns.values())
            raise ValueError(
                f"the partitioner returned {chosen[row]} for the key"
                f" {key[0] if len(key) == 1 else key!r:.80} on rank {source}, but {owners[row]} on"
                f" rank {self._rank}. It must always give a key the same rank. Python's hash()"
                " differs between processes, so use zlib.crc32, or leave out partitioner="
            )
