"""Lets the two sides of a `try_map` share one pass of its function, even in separate runs.

A run reads the sides that it needs from where they are stored, if all of them are. Otherwise it
calls the function, and replaces what is stored by its own failures, and by its own results unless
it uses those itself. The stored sides are therefore always those of the latest complete pass.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from mrgraph.ir.arrange import Repartition
from mrgraph.ir.combine import Combine, CombineAll
from mrgraph.ir.group import Group
from mrgraph.ir.map import Map, PickOutcomes, mapped
from mrgraph.ir.node import Node, post_order, transform
from mrgraph.ir.persist import Persist, Persisted, PersistedHandle, Side
from mrgraph.ir.results import Collect
from mrgraph.ir.sort import Sort, TopK

# These read all of their input, even if only their first rows are wanted.
_READING_ALL = (Combine, CombineAll, Group, Repartition, Sort, TopK)


class Pick(NamedTuple):
    """A node that picks one side of a `try_map`."""

    node: Map
    step: PickOutcomes
    side: Side
    # This is None if it has been dropped. The reference keeps it from being dropped during the run.
    other_side: Side | None


class Status(NamedTuple):
    """What a rank knows about a pick. The plan must rest only on what all ranks have in common."""

    # This names the stored rows of its side. It is None if there are none that this rank can read.
    stored: str | None
    has_other_side: bool

    @staticmethod
    def of(pick: Pick, can_read: Callable[[PersistedHandle], bool]) -> "Status":
        stored = pick.side.stored
        if isinstance(stored, Persisted):
            name = stored.name if can_read(stored.handle) else None
        else:
            name = stored.label() if stored else None
        return Status(name, pick.other_side is not None)

    @staticmethod
    def common(statuses: Sequence["Status"]) -> "Status":
        names, have_other_side = zip(*statuses, strict=True)
        return Status(names[0] if len(set(names)) == 1 else None, all(have_other_side))


def picks_in(sinks: Sequence[Node]) -> list[Pick]:
    """Returns the picks of a graph whose maps have not been fused."""
    return [
        Pick(node, step, step.side, step.side.other())
        for node in post_order(sinks)
        if isinstance(node, Map) and isinstance(step := node.steps[0], PickOutcomes) and step.side
    ]


class SidesPlan:
    """A graph that reads stored sides where it can, with added sinks for the sides to keep."""

    def __init__(
        self, sinks: Sequence[Node], picks: Sequence[Pick], statuses: Sequence[Status]
    ) -> None:
        self._statuses = {pick.node: status for pick, status in zip(picks, statuses, strict=True)}
        # What takes the place of each pick that is read.
        self._readers: dict[Node, Node | None] = {}
        # The sides of the functions that run in full, each with the sink that keeps it, if any.
        self._renewed: dict[Side, Persist | None] = {}
        self._choose(sinks, picks)
        self.sinks = transform([*sinks, *filter(None, self._renewed.values())], self._rewrite)

    def keep(self) -> None:
        """Gives the sides their new rows, once the run has succeeded."""
        for side, sink in self._renewed.items():
            side.stored = sink and Persisted(
                origin=sink.origin,
                handle=sink.handle,
                name=sink.handle.info.name,
                names=None,
                schema=None,
            )

    def _choose(self, sinks: Sequence[Node], picks: Sequence[Pick]) -> None:
        """Visits consumers first, since reading a stored side spares all that comes before it."""
        picks_by_input = defaultdict(list)
        for pick in picks:
            picks_by_input[pick.node.inputs[0]].append(pick)
        # For each node that the run needs, whether it needs all of its rows.
        needs_all = {sink: not isinstance(sink, Collect) or sink.limit is None for sink in sinks}
        for node in reversed(post_order(sinks)):
            needed = [pick for pick in picks_by_input[node] if pick.node in needs_all]
            if all(self._statuses[pick.node].stored for pick in needed):
                self._readers |= {p.node: p.side.stored for p in needed}
            else:
                needs_all[node] = any(needs_all[pick.node] for pick in needed)
                if needs_all[node]:
                    self._renew(needed, needs_all)
            if node in needs_all and node not in self._statuses:
                is_whole = needs_all[node] or isinstance(node, _READING_ALL)
                needs_all |= {n: is_whole or needs_all.get(n, False) for n in node.inputs}

    def _renew(self, picks: Sequence[Pick], needs_all: dict[Node, bool]) -> None:
        """Plans what to keep of some outcomes, given the picks that the run applies to them.

        Failures are few, and are often looked at more than once, so they are kept even if used.
        """
        uses_results = any(needs_all[pick.node] and not pick.step.failed for pick in picks)
        for node, step, own_side, other_side in picks:
            sides = {step.failed: own_side}
            if other_side and self._statuses[node].has_other_side:
                sides[not step.failed] = other_side
            for failed, side in sides.items():
                rows = mapped(node.inputs[0], PickOutcomes(origin=step.origin, failed=failed))
                sink = Persist(inputs=(rows,), origin=step.origin, handle=PersistedHandle())
                self._renewed[side] = sink if failed or not uses_results else None

    def _rewrite(self, node: Node, original: Node) -> Node:
        """Also detaches the sides, so that the ranks of a client do not keep them a second time."""
        if original not in self._statuses:
            return node
        assert isinstance(node, Map)
        step = node.steps[0]
        assert isinstance(step, PickOutcomes)
        detached = node.replace(steps=(dataclasses.replace(step, side=None),))
        return self._readers.get(original) or detached
