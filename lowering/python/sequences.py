"""Emits the basic operations on lists, tuples, ranges and NumPy arrays."""

import functools
from collections.abc import Sequence as Values

from mrgraph.lowering.python import texts
from mrgraph.lowering.python.arithmetic import to_index
from mrgraph.lowering.python.builder import UNKNOWN
from mrgraph.lowering.python.emitter import Emitter, integer
from mrgraph.lowering.python.prelude import lists
from mrgraph.lowering.python.value_types import (
    NEVER,
    NONE,
    NUMBERS,
    Array,
    Cell,
    Sequence,
    Tuple,
    Type,
    Value,
    is_data,
    joined,
    lazy,
    tuple_of,
)

# The words of `List` in `kernels/jit_context.hpp`.
SIZE, CAPACITY, ITEMS, ORIGINAL, LIST_WORDS = range(5)
# With bounds below this, no arithmetic on a range overflows.
_MAX_RANGE_BOUND = 1 << 62


def is_range(value: Value) -> bool:
    return bool(value.type.cls == "range")


def is_indexable(value: Value) -> bool:
    return (
        isinstance(value.type, Sequence | Tuple | Array) or is_range(value) or texts.is_text(value)
    )


def cell_of(sequence: Value) -> Cell:
    assert isinstance(sequence.type, Sequence)
    return sequence.type.cells[0]


def new_list(e: Emitter, items: Values[Value] = (), type: Type | None = None) -> Value:
    type = type or Sequence(list, [e.cell("item")], is_borrowed=False)
    cell = cell_of(Value(type))
    for _ in range(2):  # A later item may widen the type of the earlier ones.
        items = [e.for_cell(cell, item) for item in items]
    pointer = e.allocate(LIST_WORDS + sum(len(item.parts) for item in items))
    e.store_word(len(items), pointer, SIZE)
    e.store_word(len(items), pointer, CAPACITY)
    e.store_word(e.address(pointer, LIST_WORDS), pointer, ITEMS, "ptr")
    e.store_word("null", pointer, ORIGINAL, "ptr")
    e.store(tuple_of(items), pointer, LIST_WORDS)
    return Value(type, (pointer,))


def as_tuple(e: Emitter, items: Value) -> Value:
    """Turns a new list, which nothing else refers to, into a tuple."""
    return Value(Sequence(tuple, [cell_of(items)], is_borrowed=False), items.parts)


def width_of(sequence: Value) -> int:
    return len(cell_of(sequence).type.parts)


def item_address(e: Emitter, sequence: Value, position: str, width: int) -> str:
    items = e.load_word(sequence.operand, ITEMS, "ptr")
    return e.op(f"getelementptr [{width} x i64], ptr {items}, i64 {position}")


def append(e: Emitter, items: Value, item: Value, /) -> None:
    e.check_changeable(items)
    item, pointer = e.for_cell(cell_of(items), item), items.operand
    size, width = e.load_word(pointer, SIZE), len(item.parts)
    has_room = e.compare("ne", size, e.load_word(pointer, CAPACITY))

    def grow() -> None:
        e.call("list_grow", pointer, width)

    e.choose(has_room, lambda: None, grow, is_likely=True)
    e.store(item, item_address(e, items, size, width))
    e.store_word(e.op(f"add i64 {size}, 1"), pointer, SIZE)
    e.allocations += 1
    e.keep_memory(items)


def new_range(
    e: Emitter, first: Value, second: Value | None = None, step: Value | None = None, /
) -> Value:
    start, stop = (first, second) if second else (integer(0), first)
    bounds = [to_index(e, value) for value in (start, stop, step or integer(1))]
    for operand in bounds:
        if operand[0] == "%" or abs(int(operand)) >= _MAX_RANGE_BOUND:
            e.require(e.compare("sgt", e.op(f"add i64 {operand}, {_MAX_RANGE_BOUND}"), 0))
    if bounds[2][0] == "%" or bounds[2] == "0":
        e.throw_unless(e.compare("ne", bounds[2], 0), ValueError)
    return lazy("range", *map(integer, bounds))


def length(e: Emitter, value: Value) -> str:
    """Returns the length of an indexable value."""
    if isinstance(value.type, Tuple):
        return str(len(value.type.items))
    if isinstance(value.type, Array):
        return value.parts[2]
    if is_range(value):
        return e.apply(lists.range_length, *value.items).operand
    return (
        texts.length(e, value).operand if texts.is_text(value) else e.load_word(value.operand, SIZE)
    )


def item_at(e: Emitter, value: Value, position: str) -> Value:
    """Returns an item of an indexable value. The position must be in range."""
    type = value.type
    if isinstance(type, Sequence):
        item_type = type.cells[0].type
        if item_type is NEVER:
            e.fall_back()
        return e.load(item_type, item_address(e, value, position, len(item_type.parts)))
    if isinstance(type, Tuple):
        return _tuple_item(e, value.items, position)
    if isinstance(type, Array):
        return _array_item(e, type, value.parts, position)
    if is_range(value):
        start, _, step = value.parts
        return integer(e.op(f"add i64 {start}, {e.op(f'mul i64 {position}, {step}')}"))
    return texts.element(e, value, position)


def _tuple_item(e: Emitter, items: list[Value], position: str) -> Value:
    if not items:
        e.fall_back()
    if position[0] != "%":
        return items[int(position)]
    type = functools.reduce(joined, (item.type for item in items))
    items = [e.convert(item, type) for item in items]
    if is_data(type) and len(items) > 4:
        words = e.spill(items)
        return e.load(
            type, e.op(f"getelementptr [{len(type.parts)} x i64], ptr {words}, i64 {position}")
        )
    parts = items[0].parts
    for number, item in enumerate(items[1:], 1):
        pick = functools.partial(e.select, e.compare("eq", position, number))
        parts = tuple(map(pick, type.parts, item.parts, parts))
    return Value(type, parts)


def _array_item(e: Emitter, type: Array, parts: tuple[str, ...], position: str) -> Value:
    _, data, _, stride, *inner = parts
    address = e.op(f"getelementptr i8, ptr {data}, i64 {e.op(f'mul i64 {position}, {stride}')}")
    if inner:
        return Value(Array(type.dtype, type.dimensions - 1, is_row=True), ("null", address, *inner))
    number, bits = NUMBERS[type.dtype.type], 8 * type.dtype.itemsize
    stored = {32: "float", 64: "double"}[bits] if number.kind == "f" else f"i{bits}"
    word = e.op(f"load {stored}, ptr {address}, align 1")
    if number.kind == "b":
        word = e.op(f"icmp ne i8 {word}, 0")
    elif bits < 64:
        extension = {"f": "fpext", "i": "sext", "u": "zext"}[type.dtype.kind]
        word = e.op(f"{extension} {stored} {word} to {number.parts[0]}")
    return Value(number, (word,))


def get_item(e: Emitter, value: Value, index: Value) -> Value:
    type = value.type
    if isinstance(type, Array) and isinstance(index.type, Tuple):
        if not 0 < len(index.items) <= type.dimensions:
            e.refuse("indexes an array with the wrong number of indices")
        for item in index.items:
            value = e.dispatch(item, functools.partial(get_item, e, value))
        return value
    if isinstance(type, Array) and index.type.cls is bool:
        e.refuse("indexes an array with a bool")
    position = to_index(e, index)
    if texts.is_text(value):
        return texts.element(e, value, position)
    if isinstance(type, Tuple):
        is_uniform = len({item.key for item in type.items if item.alternatives == (item,)}) == 1
        if (constant := e.known(index) if is_uniform else e.specialize(index)) is not UNKNOWN:
            if not -len(type.items) <= constant < len(type.items):
                e.throw(IndexError)
            return value.items[int(constant)]
    return item_at(e, value, texts.checked_position(e, position, length(e, value)))


def set_item(e: Emitter, items: Value, index: Value, item: Value) -> None:
    e.check_changeable(items)
    position = texts.checked_position(e, to_index(e, index), length(e, items))
    item = e.for_cell(cell_of(items), item)
    e.store(item, item_address(e, items, position, len(item.parts)))
    if "ptr" in item.type.parts:
        e.keep_memory(items)


def sliced(e: Emitter, value: Value, start: Value, stop: Value, step: Value) -> Value:
    if texts.is_text(value):
        return texts.sliced(e, value, start, stop, step)
    if isinstance(value.type, Tuple):
        bounds = [e.specialize(bound) for bound in (start, stop, step)]
        if all(b is None or isinstance(b, int) for b in bounds) and bounds[2] != 0:
            return tuple_of(value.items[slice(*bounds)])
    elif is_range(value):
        return e.apply(lists.sliced_range, value, start, stop, step)
    elif not isinstance(value.type, Sequence):
        e.refuse("slices a {}", value)
    items = e.apply(lists.sliced, value, start, stop, step)
    return items if value.type.cls is list else as_tuple(e, items)


def shrink(e: Emitter, items: Value, size: Value) -> None:
    e.check_changeable(items)
    e.store_word(size.operand, items.operand, SIZE)


def move(e: Emitter, items: Value, source: Value, target: Value) -> None:
    e.check_changeable(items)
    e.call("list_move", items.operand, width_of(items), source.operand, target.operand)


def sort_by(e: Emitter, items: Value, keys: Value, reverse: Value) -> Value:
    e.check_changeable(items)
    key_type, is_reversed = e.types.number(cell_of(keys).type), to_index(e, reverse)
    e.call("list_sort", items.operand, width_of(items), keys.operand, key_type, is_reversed)
    return Value(NONE)
