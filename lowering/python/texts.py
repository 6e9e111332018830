"""Emits the operators of `str` and `bytes`. ASCII is handled inline, and the rest by C++."""

from collections.abc import Sequence

from mrgraph.lowering.python.arithmetic import to_index
from mrgraph.lowering.python.builder import MAX_INT, UNKNOWN
from mrgraph.lowering.python.emitter import Emitter, boolean, integer
from mrgraph.lowering.python.frames import Consumer
from mrgraph.lowering.python.prelude import lists
from mrgraph.lowering.python.value_types import BYTES, NONE, STR, Type, Value

# Text of up to this size is searched for a byte without a call.
_VECTOR_BYTES = 32


def is_text(value: Value) -> bool:
    return value.type is STR or value.type is BYTES


def size_of(e: Emitter, text: Value) -> str:
    """Returns the size in bytes."""
    meta = text.parts[1]
    return e.op(f"lshr i64 {meta}, 1") if meta[0] == "%" else str(int(meta) >> 1)


def _is_narrow(e: Emitter, text: Value) -> str:
    """Returns the condition that each byte is known to be one element."""
    meta = text.parts[1]
    if text.type is BYTES or meta[0] != "%":
        return boolean(text.type is BYTES or not int(meta) & 1).operand
    return e.compare("eq", e.op(f"and i64 {meta}, 1"), 0)


def _at(e: Emitter, text: Value, offset: str) -> str:
    return e.op(f"getelementptr i8, ptr {text.operand}, i64 {offset}")


def byte_at(e: Emitter, text: Value, offset: str) -> str:
    return e.op(f"zext i8 {e.op(f'load i8, ptr {_at(e, text, offset)}')} to i64")


def view(e: Emitter, text: Value, offset: str, size: str) -> Value:
    """Returns a range of a text's bytes."""
    flag = e.op(f"and i64 {text.parts[1]}, 1")
    return Value(
        text.type, (_at(e, text, offset), e.op(f"or i64 {e.op(f'shl i64 {size}, 1')}, {flag}"))
    )


def length(e: Emitter, text: Value) -> Value:
    if (constant := e.known(text)) is not UNKNOWN:
        return integer(len(constant))
    return e.choose(
        _is_narrow(e, text),
        lambda: integer(size_of(e, text)),
        lambda: integer(e.call("text_length", *text.parts)[0]),
    )


def checked_position(e: Emitter, index: str, size: str) -> str:
    """Returns the position that an index stands for, or raises IndexError."""
    if index[0] == "%" or int(index) < 0:
        index = e.select(e.compare("slt", index, 0), "i64", e.op(f"add i64 {index}, {size}"), index)
    e.throw_unless(e.compare("ult", index, size), IndexError)
    return index


def element(e: Emitter, text: Value, index: str) -> Value:
    def narrow() -> Value:
        position = checked_position(e, index, size_of(e, text))
        if text.type is BYTES:
            return integer(byte_at(e, text, position))
        return Value(STR, (_at(e, text, position), "2"))

    def wide() -> Value:
        is_last = e.op(f"or i1 {e.compare('eq', index, -1)}, {e.compare('eq', index, MAX_INT)}")
        stop = e.select(is_last, "i64", str(MAX_INT), e.op(f"add i64 {index}, 1"))
        character = Value(STR, e.call("text_slice", *text.parts, index, stop))
        e.throw_unless(e.compare("ne", size_of(e, character), 0), IndexError)
        return character

    return e.choose(_is_narrow(e, text), narrow, wide, is_likely=True)


def bound(e: Emitter, index: Value | None, default: int) -> str:
    """Returns a slice's start or stop, which may be None."""
    return e.dispatch(
        index or Value(NONE), lambda v: integer(default if v.type is NONE else to_index(e, v))
    ).operand


def sliced(e: Emitter, text: Value, start: Value, stop: Value, step: Value) -> Value:
    if step.type is not NONE:
        positions = e.apply(lists.slice_range, length(e, text), start, stop, step)
        first, _, stride = positions.parts
        count = e.apply(len, positions).operand
        return Value(text.type, e.call("text_stride", *text.parts, first, count, stride))
    first, last = bound(e, start, 0), bound(e, stop, MAX_INT)

    def narrow() -> Value:
        size = size_of(e, text)
        low, high = (_clamped(e, index, size) for index in (first, last))
        count = e.intrinsic("smax.i64", "i64", f"i64 {e.op(f'sub i64 {high}, {low}')}", "i64 0")
        return Value(text.type, (_at(e, text, low), e.op(f"shl i64 {count}, 1")))

    def wide() -> Value:
        return Value(text.type, e.call("text_slice", *text.parts, first, last))

    return e.choose(_is_narrow(e, text), narrow, wide, is_likely=True)


def _clamped(e: Emitter, index: str, size: str) -> str:
    if index in ("0", str(MAX_INT)):
        return index if index == "0" else size
    from_end = e.intrinsic("smax.i64", "i64", f"i64 {e.op(f'add i64 {index}, {size}')}", "i64 0")
    from_start = e.intrinsic("smin.i64", "i64", f"i64 {index}", f"i64 {size}")
    return e.select(e.compare("slt", index, 0), "i64", from_end, from_start)


def short_literal(e: Emitter, text: Value) -> bytes | None:
    """Returns the bytes of a literal that fits in one word."""
    constant = e.known(text)
    data = constant.encode() if isinstance(constant, str) else constant
    return data if data is not UNKNOWN and len(data) <= 8 else None


def has_bytes(e: Emitter, text: Value, offset: str, wanted: bytes) -> str:
    """Compares up to 8 bytes, which may lie in the padding around the text."""
    word = e.op(f"load i64, ptr {_at(e, text, offset)}, align 1")
    mask, bits = (
        int.from_bytes(b.ljust(8, b"\0"), "little", signed=True)
        for b in (b"\xff" * len(wanted), wanted)
    )
    return e.compare("eq", e.op(f"and i64 {word}, {mask}"), bits)


def equal(e: Emitter, left: Value, right: Value) -> str:
    if e.known(left) is not UNKNOWN:
        left, right = right, left
        if e.known(left) is not UNKNOWN:
            return boolean(e.known(left) == e.known(right)).operand
    same_size = e.compare("eq", size_of(e, left), size_of(e, right))
    if (wanted := short_literal(e, right)) is not None:
        return e.op(f"and i1 {same_size}, {has_bytes(e, left, '0', wanted)}")
    return e.compare("ne", e.call("text_equal", *left.parts, *right.parts)[0], 0)


def order(e: Emitter, left: Value, right: Value) -> Value:
    """Returns a negative integer, 0 or a positive one. The first 8 bytes usually decide."""
    words = [e.op(f"load i64, ptr {text.operand}, align 1") for text in (left, right)]
    differences = e.op(f"xor i64 {words[0]}, {words[1]}")
    common = e.op(f"lshr i64 {e.intrinsic('cttz.i64', 'i64', f'i64 {differences}', 'i1 false')}, 3")
    sizes = [f"i64 {size_of(e, text)}" for text in (left, right)]
    shorter = e.intrinsic(
        "umin.i64", "i64", f"i64 {e.intrinsic('umin.i64', 'i64', *sizes)}", "i64 8"
    )
    return e.choose(
        e.compare("ult", common, shorter),
        lambda: integer(e.op(f"sub i64 {byte_at(e, left, common)}, {byte_at(e, right, common)}")),
        lambda: integer(e.call("text_compare", *left.parts, *right.parts)[0]),
    )


def _first_position(e: Emitter, text: Value, byte: int) -> str:
    """Returns where a byte first occurs in a vector, which may reach into the padding."""
    vector = f"<{_VECTOR_BYTES} x i8>"
    loaded = e.op(f"load {vector}, ptr {text.operand}, align 1")
    matches = e.op(f"icmp eq {vector} {loaded}, splat (i8 {byte - 256 * (byte > 127)})")
    mask = e.op(f"bitcast <{_VECTOR_BYTES} x i1> {matches} to i{_VECTOR_BYTES}")
    bits = f"i{_VECTOR_BYTES}"
    return e.op(
        f"zext {bits} {e.intrinsic(f'cttz.{bits}', bits, f'{bits} {mask}', 'i1 false')} to i64"
    )


def contains(e: Emitter, text: Value, part: Value) -> str:
    def search() -> Value:
        return boolean(e.compare("ne", e.call("text_contains", *text.parts, *part.parts)[0], 0))

    if len(wanted := short_literal(e, part) or b"") != 1:
        return search().operand
    size = size_of(e, text)
    return e.choose(
        e.compare("ule", size, _VECTOR_BYTES),
        lambda: boolean(e.compare("ult", _first_position(e, text, wanted[0]), size)),
        search,
    ).operand


def concatenated(e: Emitter, pieces: Sequence[Value], type: Type = STR) -> Value:
    empty = e.constant(type.cls())
    pieces = [piece for piece in pieces if piece != empty] or [empty]
    if len(pieces) == 1:
        return pieces[0]
    if len(pieces) == 2:
        return Value(type, e.call("text_concat", *pieces[0].parts, *pieces[1].parts))
    return Value(type, e.call("text_join", *empty.parts, e.spill(pieces), len(pieces)))


def for_each_character(e: Emitter, text: Value, consume: Consumer) -> None:
    position, done, size = e.stack_words(1), e.join(), size_of(e, text)
    e.store_word(0, position)

    def iteration() -> None:
        offset = e.load_word(position)
        e.jump_if(e.compare("sge", offset, size), done)
        lead = byte_at(e, text, offset)
        # The high half of the first byte picks one of the sixteen sizes in this constant.
        shift = e.op(f"shl i64 {e.op(f'lshr i64 {lead}, 4')}, 2")
        width = e.op(f"and i64 {e.op(f'lshr i64 {0x4322111111111111}, {shift}')}, 7")
        is_ascii = e.compare("ult", lead, 128)
        wide_meta = e.op(f"or i64 {e.op(f'shl i64 {width}, 1')}, 1")
        meta = e.choose(is_ascii, lambda: integer(2), lambda: integer(wide_meta), is_likely=True)
        character = Value(STR, (_at(e, text, offset), meta.operand))
        e.store_word(e.op(f"add i64 {offset}, {size_of(e, character)}"), position)
        consume(character)

    e.loop(iteration)
    e.land(done)
