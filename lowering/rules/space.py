"""The physical operators and the lowering rules of a shuffle space.

One exchange replicates the (key, value) pairs of all the space's maps over grids of ranks. Each
reducer then runs in the cells of its grid. `lowering.cost.space_placement` chooses the grids.
"""

import math

from mrgraph.ir import space as logical
from mrgraph.ir.node import frozen, function_name
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.cost.space_placement import (
    REDUCER_CALL_COST,
    Placement,
    estimate_calls,
    place_reducers,
    received_shares,
)
from mrgraph.lowering.physical.exchange import addressed_shuffle
from mrgraph.lowering.physical.op import GridLink, Op
from mrgraph.lowering.planner import Planner

_GUESSED_RECORD_BYTES = 64


@frozen
class CopyToCells(Op):
    """Addresses each pair once to every rank on which some reducer needs it."""

    placements: dict[logical.Link, Placement]

    def label(self) -> str:
        lines = ["shuffle space"]
        for link, placement in self.placements.items():
            lines.append(f"{', '.join(link.maps)} -> {function_name(link.fn)} on {placement}")
        return "\n".join(lines)

    def grid_links(self) -> tuple[GridLink, ...]:
        return tuple(
            GridLink(
                function_name(link.fn),
                link.maps,
                link.sources,
                placement.names,
                placement.grid.shape,
            )
            for link, placement in self.placements.items()
        )

    def seconds(self, machine: Machine) -> float:
        return self.input_size.rows * machine.route + self.size.bytes * machine.copy

    def streams(self, port: int) -> bool:
        return True


@frozen
class ReduceCell(Op):
    """Selects its cell's pairs from the shuffle, and reduces every combination of their keys."""

    link: logical.Link
    placement: Placement

    def label(self) -> str:
        return logical.reducer_label(self.link.fn, self.link.maps)

    def seconds(self, machine: Machine) -> float:
        return (
            self.input_size.rows * machine.combine
            + self.size.rows * REDUCER_CALL_COST * machine.call
        )


def lower_space_shuffle(node: logical.SpaceShuffle, planner: Planner, *sources: Op) -> Op:
    links, ranks = node.links, planner.context.ranks
    for link in links:
        if (cells := math.prod(length for _, length in link.shape)) > ranks:
            raise ValueError(
                f"reduce (made at {link.origin.place}): the shape {dict(link.shape)} needs"
                f" {cells} ranks, but the job has {ranks}"
            )
    sizes = [source.size for source in sources]
    placements = place_reducers(links, sizes, ranks, planner.context.machine)
    received = [
        size.scaled(float(received_shares(links, placements, source, ranks).sum()))
        for source, size in enumerate(sizes)
    ]
    copy = CopyToCells(
        inputs=sources,
        origin=node.origin,
        size=Size(sum(size.rows for size in received), sum(size.bytes for size in received)),
        placements=dict(zip(links, placements, strict=True)),
    )
    grids = dict.fromkeys(map(str, placements))
    return addressed_shuffle(copy, node.origin, f"to the cells of {' and '.join(grids)}")


def lower_linked_reduce(node: logical.LinkedReduce, planner: Planner, shuffle: Op) -> Op:
    (copy,) = shuffle.inputs
    assert isinstance(copy, CopyToCells)
    rows = estimate_calls(node.link, [source.size for source in copy.inputs])
    return ReduceCell(
        inputs=(shuffle,),
        origin=node.origin,
        size=Size(rows, rows * _GUESSED_RECORD_BYTES),
        link=node.link,
        placement=copy.placements[node.link],
    )
