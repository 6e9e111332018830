"""The methods of `str` and `bytes`. The usual ones are C++, and CPython does the others."""

import functools
from collections.abc import Callable
from typing import Any

from mrgraph.lowering.python import formatting, iteration, sequences, texts
from mrgraph.lowering.python.arithmetic import to_index
from mrgraph.lowering.python.builder import MAX_INT, UNKNOWN
from mrgraph.lowering.python.emitter import Emitter, boolean, integer
from mrgraph.lowering.python.handlers import Handler, Native, ask_python, by_python
from mrgraph.lowering.python.value_types import (
    BOOL,
    BYTES,
    INT,
    NONE,
    STR,
    Cell,
    Record,
    Sequence,
    Tuple,
    Type,
    Value,
    tuple_of,
)

_LISTS_OF: dict[Type, Type] = {t: Sequence(list, [Cell(t)], is_borrowed=True) for t in (STR, BYTES)}
_CASE_METHODS = ("lower", "upper", "title", "capitalize", "swapcase", "casefold")
_TESTS = (
    "alpha",
    "digit",
    "decimal",
    "numeric",
    "alnum",
    "space",
    "lower",
    "upper",
    "title",
    "ascii",
)
# In a table for `text_translate`, these bytes delete a character, and leave it to CPython.
_DELETE, _ASK_PYTHON = 0xFE, 0xFF


def _like(e: Emitter, text: Value, other: Value) -> tuple[str, ...]:
    """Returns the parts of an argument, which must be the same kind of text."""
    if other.type is not text.type:
        e.refuse("passes a {} to a method of {}", other, text)
    return other.parts


def _is_given(value: Value | None) -> bool:
    return value is not None and value.type is not NONE


def _own_list(e: Emitter, pieces: Value) -> Value:
    """Makes a list of text the function's own. It is copied if it must also hold other things."""
    (item_type,), cell = pieces.type.children, e.cell("item")
    cell.widen(item_type)
    if cell.type is not item_type:
        return iteration.to_list(e, pieces)
    e.loops_around[pieces.operand] = list(e.open_loops)
    return Value(Sequence(list, [cell], is_borrowed=False), pieces.parts)


def _list_by_python(e: Emitter, name: str, text: Value, *values: Value) -> Value:
    method = getattr(text.type.cls, name)
    return iteration.to_list(e, e.call_python(method, _LISTS_OF[text.type], text, *values))


def _split(
    name: str, e: Emitter, text: Value, /, sep: Value | None = None, maxsplit: Value | None = None
) -> Value:
    limit = to_index(e, maxsplit or integer(-1))
    if sep and _is_given(sep):
        _check_not_empty(e, text, sep)
        parts = e.call(f"text_{name}", *text.parts, *sep.parts, limit)
    elif text.type is STR:
        parts = e.call(f"text_{name}_words", *text.parts, limit)
    else:
        return _list_by_python(e, name, text, Value(NONE), integer(limit))
    return _own_list(e, Value(_LISTS_OF[text.type], parts))


def _check_not_empty(e: Emitter, text: Value, separator: Value) -> None:
    _like(e, text, separator)
    e.throw_unless(e.truth(separator), ValueError)


def _split_lines(e: Emitter, text: Value, /, keepends: Value | None = None) -> Value:
    keeps = integer(to_index(e, keepends or integer(0)))
    e.require(e.compare("ult", keeps.operand, 2))
    if text.type is BYTES:
        return _list_by_python(e, "splitlines", text, keeps)
    return _own_list(
        e, Value(_LISTS_OF[STR], e.call("text_split_lines", *text.parts, keeps.operand))
    )


def _partition(from_right: int, e: Emitter, text: Value, separator: Value, /) -> Value:
    _check_not_empty(e, text, separator)
    three = e.stack_words(6)
    e.call("text_partition", *text.parts, *separator.parts, from_right, three)
    return tuple_of([e.load(text.type, three, offset) for offset in (0, 2, 4)])


def _strip(sides: int, e: Emitter, text: Value, characters: Value | None = None, /) -> Value:
    if not (characters and _is_given(characters)):
        if text.type is STR:
            return Value(STR, e.call("text_strip_spaces", *text.parts, sides))
        characters = e.constant(b" \t\n\r\f\v")
    return Value(text.type, e.call("text_strip", *text.parts, *_like(e, text, characters), sides))


def _search(
    name: str,
    e: Emitter,
    text: Value,
    part: Value,
    start: Value | None = None,
    stop: Value | None = None,
    /,
) -> Value:
    if text.type is BYTES and part.type is not BYTES:
        bounds = [bound or Value(NONE) for bound in (start, stop)]
        return e.call_python(getattr(bytes, name), INT, text, part, *bounds)
    function = "text_" + name.replace("index", "find")
    limits = texts.bound(e, start, 0), texts.bound(e, stop, MAX_INT)
    (found,) = e.call(function, *text.parts, *_like(e, text, part), *limits)
    if "index" in name:
        e.throw_unless(e.compare("sge", found, 0), ValueError)
    return integer(found)


def _has_affix(name: str, e: Emitter, text: Value, affixes: Value, /, *bounds: Value) -> Value:
    if bounds:
        return e.call_python(getattr(text.type.cls, name), BOOL, text, affixes, *bounds)
    if affixes.type.cls is not tuple and not isinstance(affixes.type, Tuple):
        return boolean(_matches_affix(e, name, text, affixes))
    found = e.join()

    def try_affix(affix: Value) -> None:
        e.jump_if(_matches_affix(e, name, text, affix), found, boolean(True))

    def try_all() -> Value:
        e.iterate(affixes, lambda affix: e.dispatch(affix, try_affix))
        return boolean(False)

    e.run_into(found, try_all)
    return e.land(found)


def _matches_affix(e: Emitter, name: str, text: Value, affix: Value) -> str:
    parts = _like(e, text, affix)
    if (wanted := texts.short_literal(e, affix)) is None:
        function = "text_starts_with" if name == "startswith" else "text_ends_with"
        return e.compare("ne", e.call(function, *text.parts, *parts)[0], 0)
    spare = e.op(f"sub i64 {texts.size_of(e, text)}, {len(wanted)}")
    matches = texts.has_bytes(e, text, "0" if name == "startswith" else spare, wanted)
    return e.op(f"and i1 {e.compare('sge', spare, 0)}, {matches}")


def _remove_affix(name: str, e: Emitter, text: Value, affix: Value, /) -> Value:
    size = e.select(_matches_affix(e, name, text, affix), "i64", texts.size_of(e, affix), "0")
    remaining = e.op(f"sub i64 {texts.size_of(e, text)}, {size}")
    return texts.view(e, text, size if name == "startswith" else "0", remaining)


def _replace(
    e: Emitter, text: Value, old: Value, new: Value, count: Value | None = None, /
) -> Value:
    operands = *text.parts, *_like(e, text, old), *_like(e, text, new)
    return Value(text.type, e.call("text_replace", *operands, to_index(e, count or integer(-1))))


def _join(e: Emitter, separator: Value, items: Value, /) -> Value:
    type = separator.type
    if not isinstance(items.type, Sequence) or items.type.children != (type,):
        items = iteration.to_list(e, items)
        if items.type.children != (type,):
            with e.at("checked"):
                source, items = items, sequences.new_list(e)

            def add(item: Value) -> None:
                sequences.append(e, items, Value(type, _like(e, separator, item)))

            e.iterate(source, lambda item: e.dispatch(item, add))
    first = e.load_word(items.operand, sequences.ITEMS, "ptr")
    return Value(type, e.call("text_join", *separator.parts, first, sequences.length(e, items)))


def _pad(
    alignment: int, e: Emitter, text: Value, width: Value, fill: Value | None = None, /
) -> Value:
    filler = _like(e, text, fill or e.constant(" " if text.type is STR else b" "))
    return Value(text.type, e.call("text_pad", *text.parts, to_index(e, width), *filler, alignment))


def _zfill(e: Emitter, text: Value, width: Value, /) -> Value:
    return Value(text.type, e.call("text_zfill", *text.parts, to_index(e, width)))


def _convert_case(name: str, e: Emitter, text: Value, /) -> Value:
    return Value(STR, e.call(f"text_{name}", *text.parts))


def _test(name: str, e: Emitter, text: Value, /) -> Value:
    return boolean(e.compare("ne", e.call(f"text_{name}", *text.parts)[0], 0))


def _ascii_table(table: dict[Any, Any]) -> bytes:
    def entry(code: int) -> int:
        replacement = table.get(code, code)
        if type(replacement) is str and len(replacement) == 1:
            replacement = ord(replacement)
        if type(replacement) is int and 0 <= replacement < 128:
            return replacement
        return _DELETE if replacement is None else _ASK_PYTHON

    return bytes(map(entry, range(128)))


def _translate(e: Emitter, text: Value, table: Value, /) -> Value:
    capture = e.capture_of(table)
    if not capture or table.type.cls is not dict:
        return e.call_python(str.translate, STR, text, table)
    ascii_table = e.read(capture, "ascii table", _ascii_table)
    at = 0 if isinstance(table.type, Record) else sequences.ORIGINAL
    original = e.load_word(table.operand, at, "ptr")
    return Value(STR, e.call("text_translate", *text.parts, ascii_table.operand, original))


def _make_table(e: Emitter, *arguments: Value) -> Value:
    """A table that is made from constants is made only once."""
    constants = tuple(map(e.specialize, arguments))
    try:
        if UNKNOWN not in constants:
            parent = e.captures.constant(str)
            return e.read(parent, ("maketrans", constants), lambda cls: cls.maketrans(*constants))
    except (TypeError, ValueError):
        e.fall_back()
    e.refuse("calls str.maketrans on text that varies")


def recode(e: Emitter, text: Value, /, *options: Value, **named: Value) -> Value:
    """Emits `str.encode` or `bytes.decode`."""
    method, result = (str.encode, BYTES) if text.type is STR else (bytes.decode, STR)
    names = [e.specialize(option) for option in options]
    if named or names not in ([], ["utf-8"], ["utf8"], ["UTF-8"]):
        return ask_python(e, method, result, text, *options, **named)
    if result is STR:
        return Value(STR, e.call("text_decode", *text.parts))
    return Value(BYTES, (text.operand, e.op(f"and i64 {text.parts[1]}, -2")))


def _native(emit: Callable[..., Value], first: Any) -> Native:
    return Native(functools.partial(emit, first))


def _shared_methods(type: Type) -> dict[str, Handler]:
    return {
        **{name: _native(_split, name) for name in ("split", "rsplit")},
        **{name: _native(_search, name) for name in ("find", "rfind", "index", "rindex", "count")},
        **{name: _native(_has_affix, name) for name in ("startswith", "endswith")},
        **{name: _native(_strip, n) for n, name in enumerate(["lstrip", "rstrip", "strip"], 1)},
        **{name: _native(_pad, n) for n, name in enumerate(["ljust", "rjust", "center"])},
        **{name: _native(_partition, n) for n, name in enumerate(["partition", "rpartition"])},
        "removeprefix": _native(_remove_affix, "startswith"),
        "removesuffix": _native(_remove_affix, "endswith"),
        "splitlines": Native(_split_lines),
        "replace": Native(_replace),
        "join": Native(_join),
        "zfill": Native(_zfill),
        "expandtabs": by_python(type.cls.expandtabs, type),
    }


_STR_METHODS: dict[str, Handler] = {
    **_shared_methods(STR),
    **{name: _native(_convert_case, name) for name in _CASE_METHODS},
    **{f"is{name}": _native(_test, f"is{name}") for name in _TESTS},
    **{name: by_python(getattr(str, name), BOOL) for name in ("isidentifier", "isprintable")},
    "encode": Native(recode),
    "format": Native(formatting.format_method, splits_unions=False),
    "maketrans": Native(_make_table),
    "translate": Native(_translate),
}
_BYTES_RESULTS = (
    dict.fromkeys([*_CASE_METHODS, "translate", "maketrans", "fromhex"], BYTES)
    | {f"is{name}": BOOL for name in _TESTS}
    | {"hex": STR}
)
_BYTES_METHODS: dict[str, Handler] = {
    **_shared_methods(BYTES),
    **{n: by_python(getattr(bytes, n), t) for n, t in _BYTES_RESULTS.items() if hasattr(bytes, n)},
    "decode": Native(recode),
}
TEXT_METHODS: dict[Any, Handler] = {
    getattr(cls, name): handler
    for cls, methods in ((str, _STR_METHODS), (bytes, _BYTES_METHODS))
    for name, handler in methods.items()
}
