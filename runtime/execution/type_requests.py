"""Lets a rank that has seen only nulls in a column ask the other ranks for the column's type.

The request and the replies are frames of the current superstep, tagged with the operator's number,
so a run in which no rank asks pays nothing. A rank replies as soon as its own input to the step has
ended, and before it waits for any reply itself. Ranks therefore cannot wait for each other.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from mrgraph.data import wire
from mrgraph.runtime.algorithms.inferred_types import InferredTypes
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.transport.base import Channel

# An operator's number in the plan, and an index into its `inferred_types`.
_Step = tuple[int, int]


class TypeRequests:
    """One rank's side of these requests, for one run."""

    # The channel of the current superstep.
    channel: Channel

    def __init__(self, env: Environment) -> None:
        self._others = [rank for rank in range(env.ranks) if rank != env.rank]
        self._ended: dict[_Step, InferredTypes] = {}
        self._askers: dict[_Step, list[int]] = defaultdict(list)
        self._replies: Counter[_Step] = Counter()

    def complete(self, step: _Step, types: InferredTypes) -> None:
        """Ends a step's input, and fills in its types as far as any rank knows them.

        This is collective in effect, because it may join the channel's rounds.
        """
        self.end(step, types)
        if types.is_incomplete and self._others:
            self.channel.queue(self._others, step[0], wire.encode_value((step[1], False, None)))
            while types.is_incomplete and self._replies[step] < len(self._others):
                self.channel.flush()

    def end(self, step: _Step, types: InferredTypes) -> None:
        """Notes that a step gets no more input, and replies to the ranks that have asked so far."""
        self._ended[step] = types
        if askers := self._askers.pop(step, None):
            self._reply(step, askers)

    def deliver(self, source: int, number: int, payload: memoryview) -> None:
        """Takes a request or a reply from the rank `source`."""
        index, is_reply, schema = wire.decode_value(payload)
        step = number, index
        if is_reply:
            self._replies[step] += 1
            self._ended[step].learn(schema)
        elif step in self._ended:
            self._reply(step, [source])
        else:
            self._askers[step].append(source)

    def _reply(self, step: _Step, ranks: Sequence[int]) -> None:
        reply = step[1], True, self._ended[step].schema
        self.channel.queue(ranks, step[0], wire.encode_value(reply))
