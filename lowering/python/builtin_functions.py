"""The built-in functions and classes that the prelude cannot express."""

import abc
import functools
from collections.abc import Callable
from types import UnionType

from mrgraph.lowering.python import (
    formatting,
    iteration,
    operations,
    records,
    sequences,
    tables,
    text_methods,
    texts,
)
from mrgraph.lowering.python.arithmetic import (
    floating,
    kind_of,
    to_float,
    to_index,
    to_int,
    truncate,
)
from mrgraph.lowering.python.builder import UNKNOWN
from mrgraph.lowering.python.emitter import Emitter, boolean, integer
from mrgraph.lowering.python.handlers import ask_python
from mrgraph.lowering.python.prelude import dicts, iterables
from mrgraph.lowering.python.value_types import (
    BYTES,
    FLOAT,
    INT,
    NONE,
    STR,
    Lazy,
    Static,
    Tuple,
    Type,
    Value,
    lazy,
    tuple_of,
)

_DATA_CLASSES = {bool, int, float, str, bytes, list, tuple, dict, set, frozenset, type(None)}


def _parsed(e: Emitter, type: Type, function: str, text: Value, *operands: str) -> Value:
    number = e.stack_words(1)
    (is_number,) = e.call(function, *text.parts, *operands, number)
    e.throw_unless(e.compare("ne", is_number, 0), ValueError)
    return e.load(type, number)


def new_int(e: Emitter, value: Value | None = None, /, base: Value | None = None) -> Value:
    if not value:
        return e.fall_back() if base else integer(0)
    if value.type is BYTES:
        return e.call_python(int, INT, value, base or integer(10))
    if value.type is STR:
        return _parsed(e, INT, "text_to_int", value, to_index(e, base or integer(10)))
    if value.type is NONE and not base:
        e.throw(TypeError)
    if base or not kind_of(value):
        e.refuse("converts a {} to an int", value)
    return truncate(e, value.operand) if kind_of(value) == "f" else integer(to_int(e, value))


def new_float(e: Emitter, value: Value | None = None, /) -> Value:
    value = value or integer(0)
    if value.type is NONE:
        e.throw(TypeError)
    if (text := e.known(value)) in ("inf", "-inf", "nan"):
        return e.constant(float(text))
    if value.type is STR:
        return _parsed(e, FLOAT, "text_to_float", value)
    return (
        e.call_python(float, FLOAT, value) if value.type is BYTES else floating(to_float(e, value))
    )


def new_str(e: Emitter, value: Value | None = None, /, *options: Value, **named: Value) -> Value:
    if not value or not (options or named):
        return formatting.to_str(e, value or e.constant(""))
    if value.type is BYTES:
        return text_methods.recode(e, value, *options, **named)
    return ask_python(e, str, STR, value, *options, **named)


def new_bytes(e: Emitter, value: Value | None = None, /, *options: Value, **named: Value) -> Value:
    value = value or e.constant(b"")
    if value.type is STR and options:
        return text_methods.recode(e, value, *options, **named)
    if isinstance(value.type, Lazy):
        with e.without_handlers():  # CPython checks each item before it takes the next.
            value = iteration.to_list(e, value)
    return ask_python(e, bytes, BYTES, value, *options, **named)


def new_bool(e: Emitter, value: Value | None = None, /) -> Value:
    return boolean(e.truth(value) if value else False)


def new_dict(e: Emitter, source: Value | None = None, /, **named: Value) -> Value:
    if not source:
        return records.new_dict(e, named)
    mapping = tables.new_table(e, dict)
    update_dict(e, mapping, source, **named)
    return mapping


def update_dict(e: Emitter, mapping: Value, source: Value | None = None, /, **named: Value) -> None:
    if source:
        e.apply(dicts.update, mapping, source)
    for name, value in named.items():
        operations.set_item(e, mapping, e.constant(name), value)


def dict_get(e: Emitter, mapping: Value, key: Value, default: Value | None = None, /) -> Value:
    return operations.lookup(e, mapping, key, lambda: default or Value(NONE))


def as_table(emit: Callable[..., Value | None]) -> Callable[..., Value | None]:
    """Wraps an operation that needs a hash table as its first argument."""

    @functools.wraps(emit)
    def checked(e: Emitter, table: Value, /, *others: Value) -> Value | None:
        if records.is_dict(table):
            e.make_dynamic(records.type_of(table))
        return emit(e, table, *others)

    return checked


def view(name: str, e: Emitter, mapping: Value, /) -> Value:
    return lazy("view", mapping, detail=name)


def in_any_order(e: Emitter, iterable: Value) -> Value:
    is_set = operations.family(iterable) is set
    return lazy("view", iterable, detail="members") if is_set else iterable


def last_item(e: Emitter, mapping: Value) -> Value:
    position = e.op(f"sub i64 {sequences.length(e, mapping)}, 1")
    return tables.entry_at(e, mapping, position, "items")


def class_of(e: Emitter, value: Value, /) -> Value:
    cls = range if sequences.is_range(value) else value.type.cls
    if not isinstance(cls, type):
        e.refuse("takes the type of a {}", value)
    return e.constant(cls) if cls in _DATA_CLASSES else e.value_of(e.captures.of_class(cls))


def classes_in(e: Emitter, value: Value) -> tuple[type, ...]:
    """Returns the classes that `isinstance` or `except` is given."""
    if isinstance(value.type, Tuple):
        return tuple(cls for item in value.items for cls in classes_in(e, item))
    named = value.type.object if isinstance(value.type, Static) else None
    found = named.__args__ if isinstance(named, UnionType) else (named,)
    if not all(type(cls) in (type, abc.ABCMeta) for cls in found):
        e.refuse("tests against something other than a plain class")
    return found


def is_instance(e: Emitter, value: Value, classes: Value, /) -> Value:
    wanted = classes_in(e, classes)
    cls = range if sequences.is_range(value) else value.type.cls
    if not isinstance(cls, type) and not _DATA_CLASSES.issuperset(wanted):
        e.refuse("tests the class of a {}", value)
    return boolean(isinstance(cls, type) and issubclass(cls, wanted))


def code_of(e: Emitter, character: Value, /) -> Value:
    if not texts.is_text(character):
        e.refuse("calls ord on a {}", character)
    if (known := e.known(character)) is not UNKNOWN and len(known) == 1:
        return integer(ord(known))

    def multibyte() -> Value:
        return (
            integer(e.call("text_ord", *character.parts)[0])
            if character.type is STR
            else e.fall_back()
        )

    is_byte = e.compare("eq", texts.size_of(e, character), 1)
    return e.choose(
        is_byte, lambda: integer(texts.byte_at(e, character, "0")), multibyte, is_likely=True
    )


def character_of(e: Emitter, code: Value, /) -> Value:
    return Value(STR, e.call("text_chr", to_index(e, code)))


def new_map(e: Emitter, function: Value, first: Value, /, *others: Value) -> Value:
    source = new_zip(e, first, *others) if others else iteration.started(e, first)
    return iteration.new_map(e, function, source, is_starred=bool(others))


def new_zip(e: Emitter, /, *sources: Value, strict: Value | None = None) -> Value:
    is_strict = e.specialize(strict) if strict else False
    if is_strict is UNKNOWN:
        e.refuse("calls zip with a strict= that varies")
    return e.one_shot("zip", *(iteration.started(e, v) for v in sources), detail=bool(is_strict))


def new_enumerate(e: Emitter, iterable: Value, start: Value | None = None) -> Value:
    source = iteration.started(e, iterable)
    return e.one_shot("enumerate", source, integer(to_index(e, start or integer(0))))


def new_filter(e: Emitter, function: Value, iterable: Value, /) -> Value:
    return e.apply(iterables.kept, function, iteration.started(e, iterable))


def new_reversed(e: Emitter, sequence: Value, /) -> Value:
    if isinstance(sequence.type, Tuple):
        identity = e.constant(iterables.identity)
        return new_map(e, identity, tuple_of(sequence.items[::-1]))
    if sequence.type.cls is dict:
        sequence = view("keys", e, sequence)
    if isinstance(sequence.type, Lazy) and sequence.type.cls == "view":
        return iteration.started(e, view(f"reversed {sequence.type.detail}", e, sequence.items[0]))
    if not sequences.is_indexable(sequence):
        e.refuse("reverses a {}", sequence)
    return e.apply(iterables.backward, sequence, operations.length(e, sequence))


def new_partial(e: Emitter, function: Value, /, *values: Value, **named: Value) -> Value:
    return lazy("partial", function, *values, *named.values(), detail=tuple(named))


def new_getter(kind: str, e: Emitter, first: Value, /, *others: Value) -> Value:
    return lazy(kind, first, *others)
