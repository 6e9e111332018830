"""Ordinary values and edge values, as inputs of functions that are compiled."""

import math
import struct
import sys

from captured_values import Box, Point

INTS = [3, -7, 0, 1, -1, 2, 5, 10, -12, 41, 100, 255]
EDGE_INTS = [
    *(sign * (2**bits + step) for bits in (53, 63) for step in (-1, 0, 1) for sign in (1, -1)),
    *(63, 64, 65, -64, 2**31, -(2**31), 2**32 + 1, 3037000500, 2**61 - 1, 2**62, 2**64, 10**30),
]
# The arguments of functions that take one small integer.
NUMBERS = [7, *range(-5, 30)]
ODD_NUMBERS = [*EDGE_INTS, True, 2.0, None]
FLOATS = [1.5, -2.25, 0.0, 1.0, -1.0, 0.1, 0.5, 2.5, 3.0, -0.7, 12.375, 99.99]
EDGE_FLOATS = [
    *(-0.0, math.nan, math.inf, -math.inf, 5e-324, sys.float_info.min, sys.float_info.max, -1e308),
    *(2.0**53, 2.0**53 + 2, -(2.0**53), 2.0**63, -(2.0**63), 2.0**63 - 1024, 2.0**52 + 1),
    *(0.49999999999999994, -0.5, 2.675, 1e15, 1e16, 1e22, 1e23, 1e-4, 1e-5, 710.0, -746.0),
]
TEXTS = [
    *("the quick fox", "", "a", "fox", "Hello, World", "  two  spaces ", "a,b,,c", "the"),
    *("abab a", "UPPER", "42", "x=1\ty=2\nz\r\n", "it's 3rd_place", "-1.5"),
]
EDGE_TEXTS = [
    *("café", "Straße", "İstanbul \u0131", "ΟΔΟΣ ΣΑΣ.", "Σ", "aΣ'b", "ǅ ǆǄ", "ﬁn ﬃ", "ŉǰ", "ᾈᾳ"),
    *("\x1ca\x1d\x1e\x1f", "\x85a\xa0b\u2003", "a\u2028b\u2029", "\x0ba\x0c", "\u200b\ufeff"),
    *("\ud800", "a\udfffb", "\ud83d\ude00", "\U0001f600a", "\uffff", "\U00010400", "日本,語"),
    *("\x00", "a\x00b\x7f", "e\u0301", "٣٤", "²½", "1_000", " +7 ", "'\"\\", "ab " * 23),
]
BYTES = [b"the quick fox", b"", b"a", b"Hello, World", b" a\tb \n", b"a,b,,c", b"42", b"abab a"]
EDGE_BYTES = [
    *(b"\x00", b"\xff\xfe", b"caf\xc3\xa9", b"\xc3", b"\xed\xa0\x80", b"\xc0\x80", b"'\"\\"),
    *(b"\x1ca\x85\xa0", b"\x0ba\x0c\r", b"\xf4\x90\x80\x80", b"\xf0\x9f\x98\x80", b"ab " * 23),
]

ORDINARY = {"int": INTS, "float": FLOATS, "bool": [True, False], "str": TEXTS, "bytes": BYTES}
EDGES = {"int": EDGE_INTS, "float": EDGE_FLOATS, "bool": [], "str": EDGE_TEXTS, "bytes": EDGE_BYTES}

# Text never stands in for a number, because multiplying it could build a huge value.
_OTHER_NUMBERS = {"int": [True, False, 2.0, -1.5], "float": [3, 0, True], "bool": [0, 1, 2]}
_OTHER_VALUES = {"str": [None, b"a b"], "bytes": [None, "a b"]}


def random_float(rng):
    """Returns a float of any magnitude, made of random bits."""
    return struct.unpack("d", rng.randbytes(8))[0]


def random_value(rng, type_, flavour="ordinary"):
    """Returns a value of a type such as `("list", ("int",))`.

    With the flavour "edge", some of its parts are edge values. With "numbers", some numbers have
    another numeric type. With "mixed", some parts are None or have another type.
    """
    kind, *parts = type_
    if kind in ORDINARY:
        return _random_scalar(rng, kind, flavour if rng.random() < 0.5 else "ordinary")

    def make(part):
        return random_value(rng, (part,) if isinstance(part, str) else part, flavour)

    size = rng.choice([0, 1, 2, 2, 3, 3, 3, 4, 4, 5, 6, 9])
    match kind:
        case "optional":
            return None if rng.random() < 0.3 else make(parts[0])
        case "Point":
            return Point(make("float"), make("float"), make("int"))
        case "Box":
            return Box(make("int"), make("float"), make("str"))
        case "Record":
            return {"id": make("int"), "name": make("str"), "score": make("float")}
        case "dict":
            return {make(parts[0]): make(parts[1]) for _ in range(size)}
        case "set":
            return {make(parts[0]) for _ in range(size)}
    types = parts if kind == "tuple" else parts * size
    items = [make(part) for part in types]
    if flavour == "edge" and len(items) > 1 and types[0] == types[-1] and rng.random() < 0.5:
        # The same object appears twice.
        items[-1] = items[0]
    return items if kind == "list" else tuple(items)


def _random_scalar(rng, kind, flavour):
    if flavour == "edge" and EDGES[kind]:
        return rng.choice(EDGES[kind])
    if flavour == "numbers" and kind in _OTHER_NUMBERS:
        return rng.choice(_OTHER_NUMBERS[kind])
    if flavour == "mixed":
        return rng.choice(_OTHER_VALUES.get(kind) or [None, *_OTHER_NUMBERS[kind]])
    if kind == "int" and rng.random() < 0.6:
        return rng.randint(-20, 60)
    if kind == "float" and rng.random() < 0.6:
        return round(rng.uniform(-20, 60), rng.choice([1, 2, 17]))
    return rng.choice(ORDINARY[kind])
