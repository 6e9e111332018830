"""Compares compiled operations on str and bytes, and formatting, with plain Python."""

import itertools
import sys

import pytest
from differential import check, check_expressions, expressions_in
from edge_values import EDGES, ORDINARY

KINDS = ["str", "bytes"]
POSITIONS = [0, 1, 2, 5, -1, -3, 20, -20]
FAR_POSITIONS = [2**63 - 1, -(2**63), 2**64]
PARTS = ["a", "", " ", ",", "ab", "fox", "the", "b,,", " \t"]
EDGE_PARTS = ["é", "ß", "Σ", "\x00", "\ud800", "\udfff", "\ude00", "\U0001f600", "語日", "\xa9"]


def as_kind(kind, texts):
    return texts if kind == "str" else [text.encode(errors="surrogatepass") for text in texts]


def texts_with(kind, *columns, edge_columns=None):
    """Returns the tuples that start with an ordinary text, and those that start with an edge."""
    ordinary = list(itertools.product(ORDINARY[kind], *columns))
    edges = list(itertools.product(EDGES[kind] + ORDINARY[kind][:2], *(edge_columns or columns)))
    return ordinary, edges


@pytest.mark.parametrize("kind", KINDS)
def test_methods_without_arguments(kind):
    names = "lower upper title capitalize swapcase strip lstrip rstrip split rsplit splitlines"
    names += " expandtabs isalnum isalpha isascii isdigit islower isspace istitle isupper"
    if kind == "str":
        names += " casefold isdecimal isnumeric isidentifier isprintable"
    check_expressions("s", [f"s.{name}()" for name in names.split()], *texts_with(kind))


@pytest.mark.parametrize("kind", KINDS)
def test_builtins(kind):
    expressions = """
        s ; len(s) ; bool(s) ; list(s) ; tuple(s) ; sorted(s) ; list(reversed(s)) ; min(s) ; max(s)
        set(s) ; list(enumerate(s)) ; list(zip(s, s[1:])) ; repr(s) ; str(s) ; ord(s[:1]) ; ord(s)
        (isinstance(s, str), isinstance(s, bytes)) ; s.splitlines(True)
        s.splitlines(keepends=True)
        s.strip(None) ; s[::-1] ; {s: 1}
    """
    check_expressions("s", expressions, *texts_with(kind))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "expressions",
    [
        """
        s + t ; (s == t, s != t, s < t, s <= t, s > t, s >= t) ; (t in s, t not in s) ; max(s, t)
        s.find(t) ; s.rfind(t) ; s.index(t) ; s.rindex(t) ; s.count(t) ; s.startswith(t)
        s.endswith(t) ; s.startswith((t, s[1:])) ; s.endswith((t, s[:2])) ; s or t ; len(s + t)
        """,
        """
        s.strip(t) ; s.lstrip(t) ; s.rstrip(t) ; s.removeprefix(t) ; s.removesuffix(t) ; s.split(t)
        s.rsplit(t) ; s.split(sep=t) ; s.partition(t) ; s.rpartition(t) ; s.replace(t, s[:2])
        s.replace(t, t[:0]) ; t.join(s.split()) ; t.join((s, s)) ; t.join(w[:1] for w in s.split())
        """,
    ],
    ids=["searching", "cutting"],
)
def test_methods_of_two_texts(expressions, kind):
    parts, edge_parts = as_kind(kind, PARTS), as_kind(kind, PARTS[:5] + EDGE_PARTS)
    check_expressions("s, t", expressions, *texts_with(kind, parts, edge_columns=[edge_parts]))


def test_the_order_of_texts_is_that_of_their_code_points():
    texts = ORDINARY["str"] + EDGES["str"]
    ordinary = itertools.product(ORDINARY["str"], repeat=2)
    expressions = "(s < t, s == t, s in t) ; sorted([s, t, s + t])"
    check_expressions("s, t", expressions, ordinary, itertools.product(texts, repeat=2))


@pytest.mark.parametrize("kind", KINDS)
def test_searches_within_bounds(kind):
    names = ["find", "rfind", "index", "rindex", "count", "startswith", "endswith"]
    expressions = [f"s.{name}(t, {bounds})" for name in names for bounds in ("i", "i, j")]
    parts = as_kind(kind, ["a", "", "b "])
    ordinary, edges = texts_with(kind, parts, [0, 1, 6, -2, 20], [0, 4, -1, 20])
    edges = edges[::5] + [(s, t, i, i) for s, t, _, _ in ordinary[::40] for i in FAR_POSITIONS]
    check_expressions("s, t, i, j", [*expressions, "s.find(t, None, j)"], ordinary[::2], edges)


@pytest.mark.parametrize("kind", KINDS)
def test_methods_with_a_count(kind):
    expressions = """
        s * n ; n * s ; s[n] ; s.split(None, n) ; s.rsplit(None, n) ; s.split(t, n) ; s.rsplit(t, n)
        s.split(maxsplit=n) ; s.replace(t, t + t, n) ; s.replace(t[:0], t, n) ; s.zfill(n)
        s.center(n) ; s.ljust(n) ; s.rjust(n) ; s.center(n, t) ; s.ljust(n, t) ; s.rjust(n, t)
        s.expandtabs(n)
    """
    parts, counts = as_kind(kind, [",", "a"]), [0, 1, 2, -1, 7, 16]
    edge_columns = [as_kind(kind, ["a", "é", ""]), counts]
    inputs = texts_with(kind, parts, counts, edge_columns=edge_columns)
    check_expressions("s, t, n", expressions, *inputs)


@pytest.mark.parametrize("kind", KINDS)
def test_slices(kind):
    expressions = "s[i] ; s[i:] ; s[:j] ; s[i:j] ; s[::j] ; s[i:j:2] ; s[i:j:-1] ; s[i::-3]"
    far = [0, 2, -1, -3, *FAR_POSITIONS]
    inputs = texts_with(kind, POSITIONS, POSITIONS, edge_columns=[far, far])
    check_expressions("s, i, j", expressions, *inputs)


def test_encoding():
    expressions = """
        s.encode() ; s.encode("utf-8") ; s.encode("ascii") ; s.encode("latin-1") ; bytes(s, "utf-8")
        s.encode().decode() ; len(s.encode()) ; "".join(chr(ord(c) + 1) for c in s)
    """
    check_expressions("s", expressions, *texts_with("str"))


def test_decoding_and_the_numbers_in_bytes():
    expressions = """
        s.decode() ; s.decode("utf-8") ; s.decode("ascii") ; s.decode("latin-1") ; str(s, "utf-8")
        s.decode(errors="replace") ; s.decode("utf-8", "ignore") ; s.hex() ; sum(s) ; bytes(s)
        n in s ; s.count(n) ; s.find(n) ; bytes(n) ; bytes([n, 1]) ; bytes(c ^ n for c in s)
    """
    inputs = texts_with("bytes", [0, 97], edge_columns=[[0, 97, 255, 256, -1]])
    check_expressions("s, n", expressions, *inputs)


def test_common_operations_on_accented_text_do_not_fall_back():
    expressions = """
        len(s) ; s[1] ; s[1:-1] ; s.split() ; s.strip() ; s.find("e") ; s + s ; list(s) ; s < "z"
        s.replace("é", "e") ; s.encode() ; s.lower() ; s.upper() ; s.isalpha()
    """
    check_expressions("s", expressions, [("Café crème",), (" naïve ",), ("日本 語",), ("Привет",)])


def code_points():
    """Returns short ASCII texts, and texts that hold every other code point.

    A character that has case, is a space or is a number stands alone, so that it hides no other if
    its record falls back.
    """
    alone, others = [], []
    for c in map(chr, range(128, sys.maxunicode + 1)):
        special = c.lower() != c or c.upper() != c or c.isspace() or c.isnumeric()
        (alone if special else others).append(c)
    blocks = ["".join(others[start : start + 128]) for start in range(0, len(others), 128)]
    return [chr(code) for code in range(128)], alone + blocks


def test_case_mapping_of_every_code_point():
    def map_case(s):
        spaced = " ".join(s)
        return s.lower(), s.upper(), s.casefold(), s.swapcase(), spaced.title(), s.capitalize()

    check(map_case, *code_points())


def test_the_classes_of_every_code_point():
    def classify(s):
        return [
            c.isalpha()
            + 2 * c.isalnum()
            + 4 * c.isdecimal()
            + 8 * c.isdigit()
            + 16 * c.isnumeric()
            + 32 * c.isspace()
            + 64 * c.islower()
            + 128 * c.isupper()
            + 256 * c.istitle()
            + 512 * c.isprintable()
            + 1024 * c.isidentifier()
            for c in s
        ]

    check(classify, *code_points())


def test_every_code_point_is_split_and_quoted_rightly():
    def cut(s):
        text = "a" + s + "b"
        return text.split(), text.splitlines(), s.strip(), repr(s), len(s), chr(ord(s[-1]))

    check(cut, *code_points())


def test_case_depends_on_the_neighbours():
    letters = ["Σ", "a", "A", "'", " ", "ǅ", "ß", "\u0345", "1"]
    edges = [("".join(word),) for word in itertools.product(letters, repeat=3)]
    expressions = """
        s.lower() ; s.title() ; s.capitalize() ; s.swapcase()
        (s.istitle(), s.islower(), s.isupper())
    """
    check_expressions("s", expressions, [(s,) for (s,) in edges if s.isascii()], edges)


def test_every_byte():
    expressions = """
        (s.lower(), s.upper(), s.swapcase(), s.title(), s.strip(), s.split(), s.splitlines())
        (s.isalpha(), s.isalnum(), s.isdigit(), s.isspace(), s.islower(), s.isupper(), s.isascii())
        repr(s) ; s.decode("latin-1")
    """
    check_expressions("s", expressions, [(bytes([byte]),) for byte in range(256)])


INTEGER_SPECS = "d 5d <5 ^6 >+6 =+7 05 +d -d , _ 010, x X #x #010b o #o _b *^9 .2f e % 0<4"
FLOAT_SPECS = """
    f .0f .3f 10.2f <10.2f ^+11.1f 010.2f ,.2f _.1f 012,.1f #.0f F e .0e .10E g .1g .10g #g G .1%
    .3 .1 10 + , z.1f *>12.4g
"""
SPECS = {
    "int": [*INTEGER_SPECS.split(), " d"],
    "bool": ["", "d", ">6", ".1f", "x"],
    "float": [*FLOAT_SPECS.split(), " .2f"],
    "str": ["", "s", "8", "<8", ">8", "^9", "*^8", ".2", "6.3", ".0", "é>5", "05"],
}
PERCENT_SPECS = {
    "int": "d i 5d -5d 05d +d .3d x #X o s r .1f e g",
    "bool": "d s r 5s .1f x",
    "float": "f .0f 8.2f -8.2f 08.2f +.1f e .2E g .3g #g G s r d",
    "str": "s r a 8s -8s .2s 6.3s",
}


@pytest.mark.parametrize("kind", SPECS)
def test_format_specs(kind):
    check_expressions("x", [f"f'{{x:{spec}}}'" for spec in SPECS[kind]], *texts_with(kind))


@pytest.mark.parametrize("kind", PERCENT_SPECS)
def test_percent_formatting(kind):
    expressions = [f"'<%{spec}>' % x" for spec in PERCENT_SPECS[kind].split()]
    check_expressions("x", expressions, *texts_with(kind))


def test_formatting_several_values():
    expressions = expressions_in("""
        f"{s}{n}{x}" ; f"{{{s!r}}} {n!s:>5} {s!a}" ; f"{n=} {x = :.1f}" ; f"{x:{n}.{n % 4}f}"
        f"{s:>{n}}" ; f"{n + 65:c}" ; f"{None} {n > 1} {s or None}" ; format(x, ".2f") ; format(s)
        "{} {} {}".format(s, n, x) ; "{2:.1f} {0!r} {0}".format(s, n, x) ; "{{{a}}}".format(a=n)
        "{:{}d}".format(n, 6) ; "%s=%d (%.1f%%)" % (s, n, x) ; "%c" % (n + 65) ; "%s" % (s,)
        str((s, n, x)) ; str((n,)) ; repr([x, x]) ; f"{[s]}" ; str({s: n})
    """)
    edge_columns = [[0, -2, 12], [-0.0, 1e300]]
    inputs = texts_with("str", [0, 3, 12], [1.25, -30.0], edge_columns=edge_columns)
    check_expressions("s, n, x", expressions, *inputs)
