"""The ranges of a source that a rank has yet to read. It reads from the front, and lends the back.

A *morsel* is the ranges that a rank reads in one go, and that it can then no longer lend.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from mrgraph.data.markers import Position
from mrgraph.ir.scan import Split, SplitRange
from mrgraph.runtime.io.splits import nearest_cut

# The rows from the first number to the second, or to the end for None.
RowSpan = tuple[int, int | None]


class Portion(NamedTuple):
    """A range without its split, which every rank knows by the number."""

    number: int
    start: int
    stop: int
    # In a scan that resumes, this is the fixed range of that index, and only some rows are wanted.
    fixed_index: int | None = None
    spans: tuple[RowSpan, ...] = ((0, None),)


class RangeQueue:
    def __init__(
        self,
        splits: Sequence[Split],
        split_overhead: int,
        may_cut: Callable[[SplitRange], bool],
        min_weight: float,
    ) -> None:
        """No cut leaves a range that weighs much less than `min_weight`."""
        self._splits, self._split_overhead, self._may_cut = splits, split_overhead, may_cut
        self._min_weight = min_weight
        self._portions: deque[Portion] = deque()
        self.weight = 0.0

    def __bool__(self) -> bool:
        return bool(self._portions)

    def part(self, portion: Portion) -> SplitRange:
        return SplitRange(portion.number, self._splits[portion.number], portion.start, portion.stop)

    def weight_of(self, portion: Portion) -> float:
        """Returns a weight that includes the overhead of the split, and so is never zero."""
        split = self._splits[portion.number]
        share = (portion.stop - portion.start) / (split.stop - split.start)
        return max(split.weight + self._split_overhead, 1) * share

    def extend(self, portions: Iterable[Portion]) -> None:
        for portion in portions:
            self._portions.append(portion)
            self.weight += self.weight_of(portion)

    def take_one(self) -> Portion:
        self.weight -= self.weight_of(self._portions[0])
        return self._portions.popleft()

    def take(self, weight: float, from_back: bool = False) -> list[Portion]:
        """Removes ranges of about this weight, and at least one. They are returned in order."""
        portions, wanted = self._portions, max(weight, self._min_weight)
        taken: list[Portion] = []
        pop, restore = (
            (portions.pop, portions.append)
            if from_back
            else (portions.popleft, portions.appendleft)
        )
        while portions and wanted > 0:
            portion = pop()
            size = self.weight_of(portion)
            if size > wanted and (halves := self._cut(portion, size, wanted, from_back)):
                portion, rest = reversed(halves) if from_back else halves
                restore(rest)
                size, wanted = self.weight_of(portion), 0
            elif size > 2 * wanted and taken:
                restore(portion)
                break
            taken.append(portion)
            wanted -= size
            self.weight -= size
        return taken[::-1] if from_back else taken

    def _cut(
        self, portion: Portion, size: float, wanted: float, from_back: bool
    ) -> tuple[Portion, Portion] | None:
        part = self.part(portion)
        is_large = min(wanted, size - wanted) >= self._min_weight / 2
        if not is_large or portion.fixed_index is not None or not self._may_cut(part):
            return None
        share = 1 - wanted / size if from_back else wanted / size
        offset = part.start - part.split.start + int(share * (part.stop - part.start))
        cut = nearest_cut(part.split, offset, part.split.stop - part.split.start)
        if not part.start < cut < part.stop:
            return None
        return portion._replace(stop=cut), portion._replace(start=cut)


def unfinished_portions(
    ranges: Sequence[SplitRange], unfinished: Iterable[tuple[Position, Position]]
) -> list[Portion]:
    """Returns the fixed ranges that have rows between any pair of positions, with those rows."""
    spans: dict[int, list[RowSpan]] = defaultdict(list)
    for (first, start), (last, stop) in sorted(unfinished):
        for index in range(first, last + bool(stop)):
            spans[index].append((start if index == first else 0, stop if index == last else None))
    return [
        Portion(ranges[index].number, ranges[index].start, ranges[index].stop, index, tuple(rows))
        for index, rows in spans.items()
    ]
