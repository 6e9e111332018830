"""Emits the basic operations on dicts and sets that are hash tables. The prelude has the rest."""

from collections.abc import Callable

from mrgraph.lowering.python import sequences
from mrgraph.lowering.python.arithmetic import kind_of, to_int
from mrgraph.lowering.python.emitter import Emitter, boolean
from mrgraph.lowering.python.frames import Consumer, Join
from mrgraph.lowering.python.sequences import SIZE
from mrgraph.lowering.python.value_types import (
    NEVER,
    NONE,
    STR,
    Atom,
    Sequence,
    Table,
    Tuple,
    Type,
    Union,
    Value,
    tuple_of,
    types_within,
)

# The words of `Table` in `kernels/jit_types.hpp`, and those of an entry before its key.
_VERSION, _TABLE_WORDS, _HEADER_WORDS = 4, 8, 3


def type_of(table: Value) -> Table:
    assert isinstance(table.type, Table)
    return table.type


def new_table(e: Emitter, cls: type) -> Value:
    pointer = e.allocate(_TABLE_WORDS)
    e.do(f"store [{_TABLE_WORDS} x i64] zeroinitializer, ptr {pointer}")
    cells = [e.cell(name) for name in (("key", "value") if cls is dict else ("member",))]
    return Value(Table(cls, cells, is_borrowed=False), (pointer,))


def as_frozenset(e: Emitter, items: Value) -> Value:
    """Turns a new set, which nothing else refers to, into a frozenset."""
    return Value(Table(frozenset, type_of(items).cells, is_borrowed=False), items.parts)


def version(e: Emitter, table: Value) -> str:
    return e.load_word(table.operand, _VERSION)


def _stride(table: Value) -> int:
    return _HEADER_WORDS + sum(len(type.parts) for type in table.type.children)


def check_key(e: Emitter, key: Type) -> None:
    for type in types_within(key):
        if not isinstance(type, Atom | Tuple | Union) and type.cls is not tuple:
            e.refuse(f"uses a {type} in a key")


def _change_twin(e: Emitter, method: Callable[..., None], table: Value, *arguments: Value) -> None:
    """Makes a change to a set's twin in CPython too, if it has one. See `set_methods.py`."""
    is_unordered = type_of(table).cells[0].root.is_unordered
    if e.hints.keeps_set_order and table.type.cls is set and not is_unordered:
        e.call_python(method, NONE, table, *arguments)


def overwrite(e: Emitter, table: Value, source: Value) -> None:
    """Gives a table the contents of a new one."""
    changed = e.op(f"add i64 {version(e, table)}, 1")
    words = f"[{_TABLE_WORDS} x i64]"
    e.do(f"store {words} {e.op(f'load {words}, ptr {source.operand}')}, ptr {table.operand}")
    e.store_word(changed, table.operand, _VERSION)


def _identity(e: Emitter, key: Value) -> tuple[str, ...]:
    """Returns two words that are the same for keys that are equal. See `kernels/jit_tables.cpp`."""
    if key.type is STR:
        return key.operand, e.op(f"and i64 {key.parts[1]}, -2")
    if kind_of(key) in ("b", "i"):
        return "null", to_int(e, key)
    check_key(e, key.type)
    return e.call("table_identity", e.types.number(key.type), e.spill([key]))


def _find(e: Emitter, table: Value, key: Value) -> tuple[str, str]:
    """Returns the key's entry, and the condition that there is one."""
    (entry,) = e.call("table_find", table.operand, *_identity(e, key))
    return entry, e.op(f"icmp ne ptr {entry}, null")


def _field(e: Emitter, table: Value, entry: str, number: int) -> Value:
    types = table.type.children
    if types[number] is NEVER:
        e.fall_back()
    return e.load(types[number], entry, _HEADER_WORDS + number * len(types[0].parts))


def contains(e: Emitter, table: Value, key: Value) -> str:
    return _find(e, table, key)[1]


def get(e: Emitter, table: Value, key: Value, if_missing: Callable[[], Value]) -> Value:
    entry, is_found = _find(e, table, key)
    return e.choose(is_found, lambda: _field(e, table, entry, 1), if_missing)


def put(e: Emitter, table: Value, key: Value, value: Value | None = None, /) -> None:
    """Sets a dict's item, or adds a key to a set. A key that is there already stays as it is."""
    e.check_changeable(table)
    cells, identity = type_of(table).cells, _identity(e, key)
    key = e.for_cell(cells[0], key)
    value = e.for_cell(cells[1], value) if value else None
    size = e.load_word(table.operand, SIZE)
    (entry,) = e.call("table_insert", table.operand, _stride(table), *identity)
    is_new = e.compare("ne", e.load_word(table.operand, SIZE), size)
    e.choose(is_new, lambda: e.store(key, entry, _HEADER_WORDS))
    if value:
        e.store(value, entry, _HEADER_WORDS + len(key.parts))
    e.keep_memory(table)
    _change_twin(e, set.add, table, key)


def discard(e: Emitter, table: Value, key: Value) -> Value:
    """Removes a key, and returns whether it was there."""
    e.check_changeable(table)
    lose_order(e, table)
    entry, is_found = _find(e, table, key)

    def remove() -> None:
        e.call("table_remove", table.operand, entry)

    e.choose(is_found, remove)
    _change_twin(e, set.discard, table, key)
    return boolean(is_found)


def clear(e: Emitter, table: Value) -> None:
    e.check_changeable(table)
    e.call("table_clear", table.operand)
    _change_twin(e, set.clear, table)


def lose_order(e: Emitter, table: Value) -> None:
    if table.type.cls is not dict and not e.hints.keeps_set_order:
        type_of(table).cells[0].lose_order()


def entry_at(e: Emitter, table: Value, position: str, view: str) -> Value:
    """Returns the entry's item in a view: "keys", "values" or "items"."""
    entry = sequences.item_address(e, table, position, _stride(table))
    if view == "items":
        return tuple_of([_field(e, table, entry, number) for number in (0, 1)])
    return _field(e, table, entry, int(view == "values"))


def _next_position(e: Emitter, table: Value, first_version: str, counter: str, done: Join) -> str:
    if not type_of(table).is_borrowed:
        e.require(e.compare("eq", version(e, table), first_version))
    position = e.load_word(counter)
    e.jump_if(e.compare("sge", position, e.load_word(table.operand, SIZE)), done)
    e.store_word(e.op(f"add i64 {position}, 1"), counter)
    return position


def next_entry(
    e: Emitter, table: Value, view: str, first_version: str, counter: str, done: Join
) -> Value:
    """Returns a view's next item, or jumps to `done`. Its name may start with "reversed "."""
    position = _next_position(e, table, first_version, counter, done)
    if view.startswith("reversed "):
        last = e.op(f"sub i64 {e.load_word(table.operand, SIZE)}, 1")
        position = e.op(f"sub i64 {last}, {position}")
    return entry_at(e, table, position, view.removeprefix("reversed "))


def for_each_member(
    e: Emitter, items: Value, view: str, first_version: str, consume: Consumer
) -> None:
    """Iterates over a set. The view "members" has its items in any order."""
    type, counter, done = type_of(items), e.stack_words(1), e.join()
    e.store_word(0, counter)
    state = first_version, counter, done
    if view == "members" or type.is_borrowed:
        e.loop(lambda: consume(next_entry(e, items, view, *state)))
    else:  # Only CPython knows the order of a set.
        ordered = e.call_python(list, Sequence(list, type.cells, is_borrowed=True), items)
        e.loop(lambda: consume(sequences.item_at(e, ordered, _next_position(e, items, *state))))
    e.land(done)
