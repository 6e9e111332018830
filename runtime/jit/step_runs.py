"""Passes a batch through consecutive steps of a map, some of which run together as chains."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from mrgraph.data.batch import Batch
from mrgraph.data.markers import Marker
from mrgraph.ir.map import Step
from mrgraph.runtime.operator_error import with_origin

Transform = Callable[[Batch], Iterable[Batch]]


class Chain(Protocol):
    # The positions of its steps in the map.
    steps: range

    def run(self, batch: Batch, splits_tuples: bool) -> Iterator[Batch]: ...


class StepRun(NamedTuple):
    """The steps of a map that come before the position `stop`."""

    steps: Sequence[Step]
    transforms: Sequence[Transform]
    # The chains that take the place of transforms, by the positions of their first steps.
    chains: Mapping[int, Chain]
    stop: int
    # Whether the output of the last step may have tuple columns.
    splits_tuples: bool
    # This is shown each output of a step, with the step's position.
    observe: Callable[[int, Batch], None] | None = None

    def apply(self, index: int, batch: Batch) -> Iterator[Batch]:
        """Applies the steps from `index` on, and tags an error with the origin of its step."""
        if index == self.stop:
            yield batch
            return
        outputs: Iterable[Batch]
        try:
            if not isinstance(batch, Marker) and (chain := self.chains.get(index)):
                following = chain.steps.stop
                outputs = chain.run(batch, self.splits_tuples and following == self.stop)
            else:
                following, outputs = index + 1, self.transforms[index](batch)
            for output in outputs:
                if self.observe and not isinstance(output, Marker):
                    self.observe(index, output)
                yield from self.apply(following, output)
        except GeneratorExit:
            raise
        except BaseException as error:
            raise with_origin(self.steps[index].origin, error) from None
