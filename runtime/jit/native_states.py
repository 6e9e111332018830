"""The states of a compiled fold, as a row of 64-bit words for each group."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from mrgraph.data import columns
from mrgraph.data.columns import Column
from mrgraph.functions.accumulators.base import StateArray
from mrgraph.lowering.python.outputs import shape_of
from mrgraph.lowering.python.value_types import Type
from mrgraph.runtime.jit.executables import BoundProgram
from mrgraph.runtime.jit.results import column_of

# The readable bytes on either side of any text.
_PADDING = 64
# Replaced text may take this much, and 16 bytes a group, besides as much as the live text.
_MIN_SPARE_BYTES = 1 << 10


def layout_of(type: Type) -> Hashable:
    """Returns a value that is equal for types whose words mean the same."""
    return type.cls, tuple(map(layout_of, type.children))


class NativeStates:
    """The first `count` groups have a state. Their text is in an array of its own, `text`."""

    def __init__(self, bound: BoundProgram) -> None:
        self.type = bound.program.outputs.state
        self.type_number = bound.program.type_numbers[self.type]
        self.layout, self.width = layout_of(self.type), len(self.type.parts)
        self._runner = bound.runner
        self.words = StateArray(np.uint64, [0] * self.width)
        self.count = self.moved_bytes = 0
        self._text_offsets = [at for at, part in enumerate(self.type.parts) if part == "ptr"]
        self.text = _text_array(_MIN_SPARE_BYTES) if self._text_offsets else np.empty(0, np.uint64)

    @property
    def nbytes(self) -> int:
        return self.words.nbytes + (2 * int(self.text[1]) if self._text_offsets else 0)

    def store(self, start: int, states: list[Any]) -> bool:
        """Sets the states of some groups. Returns false, and sets none, if one does not fit."""
        words = np.zeros(len(states) * self.width, np.uint64)
        while not self._runner.unbox_rows(states, self.type_number, words, self.text):
            if not self._runner.is_text_full:
                return False
            self.make_room(must_grow=True)
        self.words.flat(start + len(states), start)[:] = words
        self.count = max(self.count, start + len(states))
        return True

    def make_room(self, must_grow: bool) -> None:
        """Moves the text that is still in use to a new array."""
        # Several states may point to one text, so the text can take more room once it is moved.
        words, limit = self.words.flat(self.count), int(self.text[1])
        sizes = (words[offset + 1 :: self.width] >> 1 for offset in self._text_offsets)
        needed = sum(int(np.minimum(column, limit).sum()) for column in sizes)
        spare = _MIN_SPARE_BYTES + 16 * self.count + 2 * limit * must_grow
        text = _text_array(_PADDING + 2 * needed + spare)
        self._runner.move_text(words, self.type_number, text)
        text[1] = min(text[1], 2 * int(text[0]) + spare)
        self.text, self.moved_bytes = text, self.moved_bytes + limit

    def objects(self, start: int, stop: int) -> list[Any]:
        return self._runner.box_rows(self.words.flat(stop, start), self.type_number, stop - start)

    def column(self, start: int, stop: int) -> Column:
        shape = shape_of(self.type, True, [])
        if shape.kind == "object" or self._text_offsets:
            return columns.pack(self.objects(start, stop))
        buffers = self.words.flat(stop, start).reshape(stop - start, self.width).T.copy()
        return column_of(shape, list(buffers), stop - start)


def _text_array(limit: int) -> Any:
    """Returns an array as `kernels/jit_state_text.hpp` describes it."""
    words = np.zeros((limit + _PADDING) // 8 + 1, np.uint64)
    words[:2] = _PADDING, limit
    return words
