"""Compares compiled arithmetic, `math`, and conversions of numbers with plain Python."""

import itertools
import math
import random
import struct

import pytest
from differential import check_expressions, expressions_in
from edge_values import EDGES, FLOATS, INTS, ORDINARY, random_float

KINDS = ["int", "float", "bool"]
PAIRS = list(itertools.product(KINDS, repeat=2))


def arguments(*kinds):
    """Returns all tuples of ordinary values of these types, and all that hold an edge value."""
    ordinary = list(itertools.product(*(ORDINARY[kind] for kind in kinds)))
    columns = [[(False, v) for v in ORDINARY[k]] + [(True, v) for v in EDGES[k]] for k in kinds]
    rows = [tuple(zip(*row, strict=True)) for row in itertools.product(*columns)]
    return ordinary, [values for is_edge, values in rows if any(is_edge)]


def singles(values):
    return [(value,) for value in values]


@pytest.mark.parametrize(("left", "right"), PAIRS)
def test_binary_operators(left, right):
    expressions = expressions_in("""
        a + b ; a - b ; a * b ; a / b ; a // b ; a % b ; divmod(a, b)
        (a < b, a <= b, a == b, a != b, a > b, a >= b) ; (min(a, b), max(a, b)) ; (a and b, a or b)
    """)
    if "float" not in (left, right):
        expressions += ["(a & b, a | b, a ^ b)", "a >> b"]
    check_expressions("a, b", expressions, *arguments(left, right))


@pytest.mark.parametrize(("left", "right"), PAIRS)
def test_powers_and_left_shifts(left, right):
    ordinary, edges = arguments(left, right)
    expressions = ["a ** b", "pow(a, b)", "math.pow(a, b)"]
    if "float" not in (left, right):
        expressions.append("a << b")
        edges = [(a, b) for a, b in edges if b < 300] + [(a, 62) for a, _ in ordinary]
        # A negative exponent makes the result a float, which is not the common case.
        edges += [(a, b) for a, b in ordinary if b < 0]
        ordinary = [(a, b) for a, b in ordinary if b >= 0]
    check_expressions("a, b", expressions, ordinary, edges)


@pytest.mark.parametrize("kind", KINDS)
def test_operators_with_constants(kind):
    expressions = """
        -x ; +x ; abs(x) ; not x ; x + 0 ; x + 0.0 ; 0 - x ; x * 0 ; x * 1 ; x * -1 ; x - x ; x == x
        x // 2 ; x // -2 ; x // -1 ; x % 2 ; x % -3 ; x % -1 ; x / 10 ; x / 1 ; 7 // x ; -7 % x
        x ** 0 ; x ** 1 ; x ** 2 ; x ** 3 ; x ** -1 ; x ** 0.5 ; x ** 2.0 ; 2.0 ** x ; x + 1 > x
        x * 0.1 + 0.3 ; x == 9007199254740993 ; x < 9223372036854775807 ; x >= 2.0 ** 63
        0 < x <= 3
    """
    check_expressions("x", expressions, *arguments(kind))


@pytest.mark.parametrize("kind", KINDS)
def test_conversions(kind):
    expressions = expressions_in("""
        int(x) ; float(x) ; bool(x) ; str(x) ; repr(x) ; format(x) ; round(x) ; round(x, None)
        round(x, 0) ; round(x, 2) ; round(x, -1) ; round(x, ndigits=1) ; float(x).is_integer()
        (isinstance(x, int), isinstance(x, float), isinstance(x, bool), isinstance(x, (str, float)))
    """)
    if kind != "float":
        expressions += expressions_in("""
            (bin(x), oct(x), hex(x)) ; ~int(x) ; (x.bit_length(), x.bit_count()) ; chr(x) ; x << 1
            x >> 63 ; x >> 64 ; x & 0xFF ; round(x, -18) ; (10, 20, 30)[x]
        """)
    check_expressions("x", expressions, *arguments(kind))


def test_powers_with_a_modulus():
    ordinary = list(itertools.product(INTS, [0, 1, 2, 5, 100], [1, 7, -7, 1000003]))
    edges = itertools.product([3, 0, *EDGES["int"]], [-1, 2, 2**62], [0, 10, 2**61 - 1, -(2**63)])
    check_expressions("a, b, m", "pow(a, b, m)", ordinary, edges)


ONE_ARGUMENT = [
    "sqrt cbrt exp exp2 expm1 log log2 log10 log1p erf erfc gamma lgamma",
    "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh degrees radians",
    "floor ceil trunc fabs frexp modf ulp isnan isinf isfinite",
]


@pytest.mark.parametrize("kind", ["int", "float"])
@pytest.mark.parametrize("names", ONE_ARGUMENT, ids=["exponential", "angles", "parts"])
def test_math_of_one_number(names, kind):
    ordinary, edges = arguments(kind)
    if kind == "float":
        rng = random.Random(1)
        ordinary += [(rng.uniform(-1, 1) * rng.choice([1, 5, 100]),) for _ in range(400)]
        edges += [(random_float(rng),) for _ in range(400)]
    check_expressions("x", [f"math.{name}(x)" for name in names.split()], ordinary, edges)


@pytest.mark.parametrize("kinds", list(itertools.product(["int", "float"], repeat=2)), ids="-".join)
def test_math_of_two_numbers(kinds):
    expressions = expressions_in("""
        math.atan2(a, b) ; math.copysign(a, b) ; math.fmod(a, b) ; math.remainder(a, b)
        math.hypot(a, b) ; math.log(a, b) ; math.nextafter(a, b) ; math.isclose(a, b)
        math.isclose(a, b, rel_tol=0.5, abs_tol=0.1) ; math.dist((a, b), (1.5, a))
    """)
    if kinds[1] == "int":
        expressions.append("math.ldexp(a, b)")
    check_expressions("a, b", expressions, *arguments(*kinds))


def test_math_of_integers():
    expressions = """
        math.gcd(a, b) ; math.lcm(a, b) ; math.gcd(a, b, 12) ; math.lcm(a, b, 4) ; math.isqrt(a)
        math.factorial(a % 30 - 2) ; math.comb(a, min(b, 40)) ; math.perm(a, min(b, 40))
        math.perm(b % 25) ; (math.pi, math.e, math.tau, math.inf, -math.inf, math.nan)
    """
    ordinary, edges = arguments("int", "int")
    edges += [(root * root + step, 2) for root in (2**26 + 1, 3037000499) for step in (-1, 0, 1)]
    edges += [(n, n // 2) for n in range(58, 70)]
    check_expressions("a, b", expressions, ordinary, edges)


@pytest.mark.parametrize("kind", [*KINDS, "mixed"])
def test_sums_and_other_reductions(kind):
    # From Python 3.12, `sum` of floats is compensated, and so differs from a loop.
    expressions = expressions_in("""
        sum(xs) ; sum(xs, 0.5) ; sum(xs, start=3) ; sum(x * 0.1 for x in xs) ; sum(tuple(xs), -0.0)
        math.fsum(xs) ; math.prod(xs) ; math.prod(xs, start=0.5) ; min(xs) ; max(xs) ; sorted(xs)
        math.hypot(*xs) ; math.dist(xs, xs[::-1]) ; functools.reduce(operator.add, xs, 0)
    """)
    if hasattr(math, "sumprod"):
        expressions.append("math.sumprod(xs, xs[::-1])")
    rng = random.Random(2)
    pool = ORDINARY["float" if kind == "mixed" else kind]
    if kind == "float":
        pool = pool + [rng.uniform(-1, 1) * 10 ** rng.randint(-8, 8) for _ in range(100)]
    unusual = [*INTS, *FLOATS, True, 1e16, 2**53 + 1] if kind == "mixed" else EDGES[kind] + pool[:9]
    ordinary = [(rng.choices(pool, k=rng.randint(1, 12)),) for _ in range(200)]
    edges = [(rng.choices(unusual, k=rng.randint(0, 5)),) for _ in range(400)]
    if kind == "float":
        edges += singles([[1e100, 1.0, -1e100], [0.1] * 10, [-0.0], [1e308, 1e308, -1e308]])
    check_expressions("xs", expressions, ordinary, edges)


@pytest.mark.skipif(not hasattr(math, "sumprod"), reason="needs Python 3.12")
def test_math_of_newer_pythons():
    expressions = ["math.nextafter(a, b, steps=3)", "math.sumprod((a, b), (b, 0.1))"]
    if hasattr(math, "fma"):
        expressions.append("math.fma(a, b, 0.1)")
    check_expressions("a, b", expressions, *arguments("float", "float"))


def test_arithmetic_on_many_floats():
    # The C library's `pow(x, 2)` differs from `x * x` for about one float in a thousand.
    rng = random.Random(3)
    records = [tuple(rng.uniform(-100, 100) for _ in range(3)) for _ in range(20_000)]
    expression = """(
        a ** 2, a * a, a ** 3, abs(a) ** 0.5, a ** -1, a * b + c, a + b + c, a / 3, a // b, a % b,
        math.hypot(a, b), math.hypot(a, b, c), math.dist((a, b), (c, a)), math.log(abs(a), 10))"""
    check_expressions("a, b, c", [expression], records)


def test_division_of_large_integers():
    rng = random.Random(4)

    def pairs(bits):
        sizes = [(rng.randint(1, bits), rng.randint(1, bits)) for _ in range(3000)]
        return [tuple(rng.randint(-(2**n), 2**n - 1) for n in pair) for pair in sizes]

    expressions = "a / b ; divmod(a, b) ; a * b ; (float(a), a < float(b), a == float(a))"
    check_expressions("a, b", expressions, pairs(52), pairs(63))


@pytest.mark.parametrize(
    "expression",
    [
        "(repr(x), str(x), f'{x}', '%s' % x, float(repr(x)))",
        "(f'{x:.0f}', f'{x:.2f}', f'{x:.17g}', f'{x:.3e}', f'{x:g}', f'{x:.4}', '%.1f' % x)",
        "(round(x, 0), round(x, 1), round(x, 2), round(x, 6), round(x, -1), round(x, -3))",
        "(round(x, 12), round(x, 17), round(x, 30), round(x, 400), round(x, -400))",
    ],
    ids=["repr", "format", "round", "round_far"],
)
def test_many_floats_are_written_and_rounded_exactly(expression):
    rng = random.Random(5)
    ordinary = [rng.uniform(-1, 1) * 10 ** rng.randint(-6, 9) for _ in range(3000)]
    ordinary += [n / scale for n in range(-500, 500) for scale in (8, 200, 1000)]
    edges = [random_float(rng) for _ in range(3000)] + EDGES["float"]
    edges += [10.0**n for n in range(-323, 309)] + [2.0**n for n in range(-1074, 1024, 3)]
    check_expressions("x", [expression], singles(ordinary), singles(edges))


ODD_NUMBERS = [
    *("", " ", "-", "+", ".", "e5", "1e", "1e+", "--1", "+-1", "- 1", "1 2", "1,5", "1.2.3", "1f"),
    *("1_0", "1__0", "_1", "1_", "1_.0", "1._0", "1e1_0", "0x1F", "0X_1f", "0b101", "0o17", "0x"),
    *("007", "00", "-0", "-0.0", "1.", ".5", "1E5", "0x1p3", "z", "ff", "1\x00", "\x1c1", "\x0b1"),
    *("nan", "-NaN", "nan(1)", "inf", "+Infinity", "infinit", "1e400", "-1e400", "1e-400"),
    *("٣٤", "٣.٤", "²", "\xa01\u2003", "\ud800", "0" * 80 + "1", "1" * 400, "0." + "3" * 400),
    *("9223372036854775807", "9223372036854775808", "-9223372036854775808", "-9223372036854775809"),
    *("18446744073709551617", "9007199254740993", "2.2250738585072011e-308", "2.47e-324"),
]


@pytest.mark.parametrize("kind", [str, bytes])
def test_parsing_numbers(kind):
    rng = random.Random(6)
    ordinary = [str(rng.randint(-(10**n), 10**n)) for n in range(12) for _ in range(10)]
    ordinary += ["101", " 12 ", "+3\n", "1.5", "-2e3"]
    ordinary += [f"{rng.uniform(-1e4, 1e4):.{rng.randint(1, 12)}f}" for _ in range(500)]
    edges = [f"{random_float(rng):.{rng.randint(0, 25)}e}" for _ in range(1000)] + ODD_NUMBERS
    if kind is bytes:
        ordinary = [text.encode() for text in ordinary]
        edges = [text.encode(errors="surrogatepass") for text in edges]
    expressions = "float(s) ; int(s) ; int(s, 16) ; int(s, 2) ; int(s, base=36) ; int(s, 0)"
    check_expressions("s", expressions, singles(ordinary), singles(edges))


def test_nan_keeps_its_sign():
    nans = [struct.unpack(">d", bytes([first, 0xF8, *bytes(6)]))[0] for first in (0x7F, 0xFF)]
    expressions = "math.copysign(1, x) ; math.copysign(1, -x) ; math.copysign(1, abs(x)) ; repr(x)"
    check_expressions("x", expressions, singles(FLOATS), singles(nans))


@pytest.mark.parametrize("usual", KINDS)
def test_a_column_of_mixed_types(usual):
    values = [*INTS, *FLOATS, True, False, None, "1", 2**64, 1j, (1,)]
    expressions = "x ; x + 1 ; x * 2 ; x / 2 ; str(x) ; x == 1 ; x is None ; isinstance(x, int)"
    check_expressions("x", expressions, singles(ORDINARY[usual]), singles(values))


def test_the_operator_module():
    names = "add sub mul truediv floordiv mod and_ or_ xor rshift lt le eq ne gt ge"
    expressions = [f"operator.{name}(a, b)" for name in names.split()]
    names = "neg pos abs invert not_ truth index"
    expressions += [f"operator.{name}(a)" for name in names.split()]
    expressions += expressions_in("""
        operator.pow(a, b % 4) ; operator.lshift(a, b % 9) ; operator.getitem((a, b), b)
        operator.contains((a, 1), b) ; operator.concat([a], [b]) ; operator.itemgetter(1, 0)((a, b))
        operator.attrgetter("stop", "start")(Span(a, b))
    """)
    ordinary, edges = arguments("int", "int")
    check_expressions("a, b", expressions, ordinary, edges[::7])


@pytest.mark.parametrize("array", ["VECTOR", "COUNTS"])
@pytest.mark.parametrize("kind", ["int", "float"])
def test_the_elements_of_arrays_are_numpy_scalars(array, kind):
    expressions = (
        """
        A[i] ; A[i] + x ; x - A[i] ; A[i] * x ; A[i] / x ; x / A[i] ; A[i] // x ; A[i] % x ; -A[i]
        A[i] ** 2 ; abs(A[i]) ; A[i] < x ; A[i] == x ; 1 if A[i] > x else 0 ; A[i] * A[0]
        str(A[i])
        float(A[i]) ; int(A[i]) ; max(A[i], x) ; round(A[i]) ; math.sqrt(abs(A[i])) ; f"{A[i]:.2f}"
        (isinstance(A[i], float), isinstance(A[i], int)) ; A[i] + VECTOR[0] ; sum(A) ; sum(A, x)
    """.replace("A[", f"{array}[")
        .replace("(A)", f"({array})")
        .replace("(A,", f"({array},")
    )
    ordinary = list(itertools.product(range(-4, 4), [x for x in ORDINARY[kind] if x]))
    edges = itertools.product([-5, 0, 1, 4, 2**63], [ORDINARY[kind][2], *EDGES[kind]])
    check_expressions("i, x", expressions, ordinary, edges)


@pytest.mark.parametrize("array", ["MATRIX", "GRID"])
def test_arrays_of_two_dimensions(array):
    expressions = """
        @[i, j] ; @[i][j] ; (len(@), len(@[i])) ; list(@[i]) ; [row[j] for row in @] ; max(@[i])
        [sum(row) for row in @] ; sum(a * b for a, b in zip(@[i], @[0])) ; PRIMES[GRID[0, j]]
        [(n, float(x)) for n, x in enumerate(@[i])] ; min(range(2), key=lambda n: @[n, j])
    """.replace("@", array)
    ordinary = list(itertools.product(range(-2, 2), range(-3, 3)))
    edges = itertools.product([-3, 0, 2, 2**62], [-4, 0, 3, -(2**63)])
    check_expressions("i, j", expressions, ordinary, edges)
