"""What one pass over a function learns for the next.

Code is emitted for the types that are known so far. If it turns out that a list also holds floats,
for example, the pass is repeated. Types only widen, so the passes end.
"""

from __future__ import annotations

from collections.abc import Hashable

from mrgraph.lowering.python.value_types import Cell, Type


class Site:
    """A place in the inlined code. It is the same object in every pass."""

    __slots__ = ("_children",)

    def __init__(self) -> None:
        self._children: dict[Hashable, Site] = {}

    def child(self, key: Hashable) -> Site:
        return self._children.get(key) or self._children.setdefault(key, Site())


class Hints:
    """The choices of layout, which last, and the types, which a restart forgets."""

    def __init__(self) -> None:
        self.root = Site()
        # The sites and places of the dicts that need a hash table.
        self.dynamic_dicts: set[Hashable] = set()
        # Whether CPython must do the operations on sets, because their order is observed.
        self.keeps_set_order = False
        # The functions that call themselves, by their code objects.
        self.recursive: set[Hashable] = set()
        self.forget_types()

    def forget_types(self) -> None:
        self._cells: dict[Hashable, Cell] = {}
        # For each loop, the variables that change in it, by the site of their frame and their name.
        self.carried: dict[Site, dict[tuple[Site, str], Type]] = {}
        # For the site of a frame, the variables that may be read before they are bound.
        self.maybe_unbound: dict[Site, set[str]] = {}
        # The steps that yield values which may change later.
        self.buffered_steps: set[int] = set()
        self.has_changed = False

    def cell(self, site: Hashable, key: Hashable) -> Cell:
        return self._cells.setdefault((site, key), Cell(site=site))

    def end_pass(self) -> bool:
        """Returns whether the code of this pass is valid."""
        is_valid, self.has_changed = not self.has_changed, False
        # A tuple that grows in a loop has a cell of no site, which only its type leads to.
        types = [type for carried in self.carried.values() for type in carried.values()]
        for cell in Cell.reachable(list(self._cells.values()), types):
            is_valid &= not cell.is_stale
            cell.is_stale = cell.is_used = False
        return is_valid
