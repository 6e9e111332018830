"""Emits iteration. A consumer's code is placed inside the loop of whatever yields the items.

An iterator is a `Lazy` value that emits nothing until it is consumed. It can be consumed once: a
second use falls back. Only a *cursor*, which `iter` makes of a sequence, an iterator over a dict,
and a `map` of either, can be taken up again.
"""

import functools
from collections.abc import Callable, Sequence as Values
from typing import Any

from mrgraph.lowering.python import function_tables, records, sequences, tables, texts
from mrgraph.lowering.python.builder import MAX_INT
from mrgraph.lowering.python.emitter import Emitter, integer
from mrgraph.lowering.python.frames import Consumer, Join
from mrgraph.lowering.python.prelude import lists
from mrgraph.lowering.python.value_types import (
    POINTER,
    STR,
    Lazy,
    Sequence,
    Table,
    Tuple,
    Value,
    is_data,
    lazy,
    tuple_of,
)

# The consumer of a tuple of up to this many items is emitted once for each item.
_MAX_UNROLLED = 8
ITERATORS = ("cursor", "entries", "enumerate", "generator", "genexpr", "map", "zip")


def is_iterator(value: Value) -> bool:
    return value.type.cls in ITERATORS


def started(e: Emitter, iterable: Value) -> Value:
    """Does what `iter` must do at once: it checks the type, and notes the state of a table."""

    def start(value: Value) -> Value:
        view, value = "keys", function_tables.as_tuple(e, value)
        if isinstance(value.type, Lazy) and value.type.cls == "view":
            view, value = value.type.detail, value.items[0]
        if records.is_dict(value):
            e.make_dynamic(records.type_of(value))
        if isinstance(value.type, Table):
            return e.one_shot("entries", value, integer(tables.version(e, value)), detail=view)
        if not (sequences.is_indexable(value) or is_iterator(value)):
            e.refuse("iterates over a {}", value)
        return value

    return e.dispatch(iterable, start)


def new_iterator(e: Emitter, iterable: Value, /) -> Value:
    """Emits `iter`."""
    return e.dispatch(started(e, iterable), lambda v: v if is_iterator(v) else _cursor(e, v))


def new_map(e: Emitter, function: Value, source: Value, is_starred: bool) -> Value:
    def emit(source: Value) -> Value:
        if isinstance(source.type, Sequence):
            source = _cursor(e, source)
        return e.one_shot("map", source, function, detail=is_starred)

    return e.dispatch(source, emit)


def is_resumable(iterator: Value) -> bool:
    type = iterator.type
    if type.cls == "map":
        return is_resumable(iterator.items[1])
    if type.cls == "entries":
        return iterator.items[1].type.cls is dict
    return bool(type.cls == "cursor")


def _cursor(e: Emitter, sequence: Value) -> Value:
    position = e.stack_words(1)
    e.store_word(0, position)
    return lazy("cursor", Value(POINTER, (position,)), sequence)


def _pull(e: Emitter, cursor: Value, done: Join, may_resume: bool = True) -> Value:
    """Returns the next item of a resumable iterator, or jumps to `done`."""
    assert isinstance(cursor.type, Lazy)
    if cursor.type.cls == "map":
        _, source, function = cursor.items
        return _mapped(e, function, _pull(e, source, done), cursor.type.detail)
    if cursor.type.cls == "entries":
        counter, table, version = cursor.items
        return tables.next_entry(
            e, table, cursor.type.detail, version.operand, counter.operand, done
        )
    counter, sequence = cursor.items
    position = e.load_word(counter.operand)
    has_item = e.compare("slt", position, sequences.length(e, sequence))
    if may_resume:  # An iterator that has ended stays so, even if its list grows.
        following = e.select(has_item, "i64", e.op(f"add i64 {position}, 1"), str(MAX_INT))
    else:
        following = e.op(f"add i64 {position}, 1")
    e.store_word(following, counter.operand)
    e.jump_if(e.negate(has_item), done)
    return sequences.item_at(e, sequence, position)


def static_length(value: Value) -> int | None:
    """Returns the number of items, if their consumer is emitted once for each in turn."""
    type = value.type
    if isinstance(type, Tuple):
        is_unrolled = (
            len(type.items) <= _MAX_UNROLLED or len(set(type.items)) > 1 or not is_data(type)
        )
        return len(type.items) if is_unrolled else None
    if not isinstance(type, Lazy):
        return None
    if type.cls == "genexpr":
        first, *others = type.detail[0].generators
        return None if others or first.ifs else static_length(value.items[1])
    if type.cls in ("map", "enumerate"):
        return static_length(value.items[1])
    if type.cls == "zip" and all(isinstance(item, Tuple) for item in type.items[1:]):
        lengths = [len(item.children) for item in type.items[1:]]
        return min(lengths, default=0) if min(lengths, default=0) <= 4 * _MAX_UNROLLED else None
    return None


def iterate(e: Emitter, iterable: Value, consume: Consumer, resume: Callable[..., Any]) -> None:
    """`resume(e, iterator, consume)` emits a generator or a generator expression."""

    def emit(value: Value) -> None:
        kind = value.type.cls
        if not is_iterator(value) or is_resumable(value):
            return _for_each_item(e, value, consume)
        flag, *items = value.items
        e.require(e.compare("eq", e.load_word(flag.operand), 0))
        e.store_word(1, flag.operand)
        assert isinstance(value.type, Lazy)
        if kind == "entries":
            tables.for_each_member(e, items[0], value.type.detail, items[1].operand, consume)
        elif kind == "map":
            is_starred = value.type.detail
            e.iterate(items[0], lambda item: consume(_mapped(e, items[1], item, is_starred)))
        elif kind == "enumerate":
            _enumerate(e, items[0], items[1], consume)
        elif kind == "zip":
            emit_zip = _strict_zip if value.type.detail else _zip
            e.dispatch_all(items, lambda *sources: emit_zip(e, sources, consume))
        else:
            resume(e, value, consume)
        return None

    e.dispatch(started(e, iterable), emit)


def _mapped(e: Emitter, function: Value, item: Value, is_starred: bool) -> Value:
    # A StopIteration would end the iteration, where a handler of the consumer would catch it.
    with e.at(function.type.cls), e.without_handlers(StopIteration):
        return e.call_value(function, item.items if is_starred else [item], {})


def _for_each_item(e: Emitter, value: Value, consume: Consumer) -> None:
    if static_length(value) is not None:
        for position, item in enumerate(value.items):
            with e.at(position):
                consume(item)
        return
    if value.type is STR:
        texts.for_each_character(e, value, consume)
        return
    done = e.join()
    if sequences.is_range(value):
        counter = e.stack_words(1)
        e.store_word(value.operand, counter)
        e.loop(lambda: consume(_next_in_range(e, counter, value, done)))
    else:
        is_cursor = is_iterator(value)
        cursor = value if is_cursor else _cursor(e, value)
        e.loop(lambda: consume(_pull(e, cursor, done, is_cursor)))
    e.land(done)


def _next_in_range(e: Emitter, counter: str, numbers: Value, done: Join) -> Value:
    _, stop, step = numbers.parts
    number = e.load_word(counter)
    rises = e.compare("sgt", step, 0) if step[0] == "%" else str(int(step) > 0).lower()
    e.jump_if(
        e.select(rises, "i1", e.compare("sge", number, stop), e.compare("sle", number, stop)), done
    )
    e.store_word(e.op(f"add i64 {number}, {step}"), counter)
    return integer(number)


def _enumerate(e: Emitter, source: Value, start: Value, consume: Consumer) -> None:
    counter = e.stack_words(1)
    e.store_word(start.operand, counter)
    known = int(start.operand) if start.operand[0] != "%" and static_length(source) else None

    def number(item: Value) -> None:
        nonlocal known
        if known is None:
            position = e.load_word(counter)
            e.require(e.compare("ne", position, MAX_INT))
            e.store_word(e.op(f"add i64 {position}, 1"), counter)
        else:
            position, known = e.constant(known).operand, known + 1
        consume(tuple_of([integer(position), item]))

    e.iterate(source, number)


def _strict_zip(e: Emitter, sources: Values[Value], consume: Consumer) -> None:
    if not all(map(sequences.is_indexable, sources)):
        e.refuse("zips an iterator with strict=True")
    _zip(e, sources, consume)
    lengths = [sequences.length(e, source) for source in sources]
    for length in lengths[1:]:
        e.require(e.compare("eq", length, lengths[0]))


def _zip(e: Emitter, sources: Values[Value], consume: Consumer) -> None:
    """One source drives the loop, and the items of the others are pulled from cursors."""
    if static_length(lazy("zip", Value(POINTER, ("null",)), *sources)) is not None:
        for position, items in enumerate(zip(*(source.items for source in sources), strict=False)):
            with e.at(position):
                consume(tuple_of(items))
        return
    drivers = [n for n, v in enumerate(sources) if is_iterator(v) and not is_resumable(v)]
    if len(drivers) > 1:
        e.refuse("zips several generators: make all but one of them lists")
    drivers += [n for n, source in enumerate(sources) if static_length(source) is not None]
    driver = drivers[0] if drivers else 0
    cursors = [v if is_iterator(v) or n == driver else _cursor(e, v) for n, v in enumerate(sources)]
    done, frame, names = e.join(), e.frame, [f"{id(e.site)} {n}" for n in range(driver)]

    def pull(number: int) -> Value:
        return _pull(e, cursors[number], done, may_resume=is_iterator(sources[number]))

    # Python takes the items to the left of the driver before it takes the driver's own.
    def pull_earlier() -> None:
        for number, name in enumerate(names):
            e.variables[frame, name] = pull(number)

    def emit(item: Value) -> None:
        earlier = [e.variables[frame, name] for name in names]
        consume(tuple_of([*earlier, item, *map(pull, range(driver + 1, len(sources)))]))
        pull_earlier()

    def drive() -> None:
        pull_earlier()
        with e.at("zipped"):  # A zip within it must have other variables.
            e.iterate(sources[driver], emit)

    e.run_into(done, drive)
    e.land(done)
    for name in names:
        e.variables.pop((frame, name), None)


def next_item(e: Emitter, iterator: Value, default: Value | None = None, /) -> Value:
    if not is_iterator(iterator):
        e.refuse("calls next on a {}", iterator)
    found = e.join()

    def search() -> Value:
        if is_resumable(iterator):
            done = e.join()
            e.run_into(found, lambda: _pull(e, iterator, done))
            e.land(done)
        else:
            e.iterate(iterator, functools.partial(e.jump, found))
        return default or e.throw(StopIteration)

    e.run_into(found, search)
    return e.land(found)


def to_list(e: Emitter, iterable: Value | None = None, /) -> Value:
    if iterable and static_length(iterable) is not None:
        return sequences.new_list(e, static_items(e, iterable))
    items = sequences.new_list(e)
    if iterable:
        e.iterate(iterable, lambda item: sequences.append(e, items, item))
    return items


def to_tuple(e: Emitter, iterable: Value | None = None, /) -> Value:
    if not iterable or has_static_items(iterable):
        return tuple_of(static_items(e, iterable) if iterable else [])
    return iterable if iterable.type.cls is tuple else sequences.as_tuple(e, to_list(e, iterable))


def has_static_items(value: Value) -> bool:
    return isinstance(value.type, Tuple) or static_length(value) is not None


def static_items(e: Emitter, iterable: Value) -> list[Value]:
    """Returns the items of an iterable that `has_static_items`."""
    if isinstance(iterable.type, Tuple):
        return iterable.items
    items: list[Value] = []
    e.iterate(iterable, items.append)
    return items


def unpack(e: Emitter, iterable: Value, count: int, star: int | None = None) -> list[Value]:
    """Returns `count` values, of which the one at the position `star` is a list of the rest."""
    fixed = count - (star is not None)

    def emit(value: Value) -> Value:
        length = static_length(value)
        if length is not None and (length == count or star is not None):
            value = tuple_of(static_items(e, value))
        elif not sequences.is_indexable(value):
            limit = MAX_INT if star is not None else count + 1
            value = e.apply(lists.first_items, value, integer(limit))
        size = sequences.length(e, value)
        if size[0] == "%":
            e.throw_unless(e.compare("eq" if star is None else "sge", size, fixed), ValueError)
        elif int(size) < fixed or (star is None and int(size) > fixed):
            e.throw(ValueError)
        if star is None:
            return tuple_of([sequences.item_at(e, value, str(n)) for n in range(count)])
        after = range(star - fixed, 0)
        bounds = integer(star), e.constant(after.start or None), e.constant(None)
        if isinstance(value.type, Tuple):
            rest = to_list(e, sequences.sliced(e, value, *bounds))
        else:
            rest = e.apply(lists.sliced, value, *bounds)
        items = [sequences.get_item(e, value, integer(n)) for n in (*range(star), *after)]
        return tuple_of([*items[:star], rest, *items[star:]])

    return e.dispatch(iterable, emit).items
