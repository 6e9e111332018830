"""Compares compiled operations on lists, tuples, dicts, sets and records with plain Python."""

import itertools
import random
import textwrap

import pytest
from captured_values import Box, Cell, Point, Span
from differential import check_expressions, check_job, expressions_in, loaded
from edge_values import EDGES, ORDINARY, random_value
from random_code import parse_type

ITEMS = ["int", "float", "str", "tuple[int,str]"]
KEYS = ["int", "str", "tuple[int,str]"]


def samples(types, count=60):
    """Returns ordinary and unusual tuples of values of these types."""
    rng, type_ = random.Random(types), parse_type(f"tuple[{types},]")
    ordinary = [random_value(rng, type_) for _ in range(count)]
    flavours = ["edge"] * count + ["numbers", "mixed"] * (count // 6)
    return ordinary, [random_value(rng, type_, flavour) for flavour in flavours]


def with_members(inputs):
    """Makes the last value of every other tuple a member of the container that comes first."""
    return [
        [
            (row[0], *row[1:-1], list(row[0])[-1]) if number % 2 and row[0] else row
            for number, row in enumerate(rows)
        ]
        for rows in inputs
    ]


def check_statements(parameters, setup, statements, ordinary, edges):
    """Checks each statement on a new container `c`, which `setup` makes. It may assign `r`."""
    branches = "".join(
        f"    if which == {which}:\n{textwrap.indent(statement, ' ' * 8)}\n"
        for which, statement in enumerate(statements)
    )
    source = (
        f"def change(which, {parameters}):\n    c = {setup}\n    alias, r = c, None\n"
        f"{branches}    return c, alias, r"
    )
    inputs = [
        [(which, *row) for row in rows for which in range(len(statements))]
        for rows in (ordinary, edges)
    ]
    with loaded(source) as module:
        check_job([("starmap", module.change)], *inputs, errors=40, group=lambda row: row[0])


@pytest.mark.parametrize("kind", ["list", "seq"])
@pytest.mark.parametrize("item", ITEMS)
def test_reading_sequences(kind, item):
    expressions = """
        xs ; len(xs) ; bool(xs) ; xs + ys ; xs * 2 ; (x in xs, x not in ys) ; xs.count(x)
        xs.index(x) ; xs.index(x, 1) ; xs.index(x, -3, 4) ; (xs == ys, xs != ys, xs == xs[:])
        (xs < ys, xs <= xs[:2], xs > xs[:-1], xs >= ys) ; list(xs) ; tuple(xs) ; [*xs, x, *ys]
        list(reversed(xs)) ; sorted(xs) ; sorted(xs, reverse=True) ; min(xs) ; max(xs, default=x)
        (any(xs), all(xs)) ; (isinstance(xs, list), isinstance(xs, tuple)) ; xs or ys
    """
    inputs = with_members(samples(f"{kind}[{item}],{kind}[{item}],{item}"))
    check_expressions("xs, ys, x", expressions, *inputs)


@pytest.mark.parametrize("kind", [list, tuple])
def test_indices_and_slices(kind):
    expressions = """
        xs[i] ; xs[i:] ; xs[:j] ; xs[i:j] ; xs[::k] ; xs[i:j:k] ; xs[i::k] ; xs[:j:k] ; xs[None:j]
        xs[i > 0] ; xs * (k % 5 - 1)
    """
    sequences, positions = [kind(range(10, 10 + n)) for n in (5, 0, 1)], [0, 1, 4, 5, 7, -1, -5, -6]
    far = [1, 2**63 - 1, -(2**63), 2**64]
    ordinary = itertools.product(sequences, positions, positions, [1, 2, -1, -3])
    edges = itertools.product(sequences, far, far, [0, *far])
    check_expressions("xs, i, j, k", expressions, ordinary, edges)


def test_ranges():
    expressions = """
        list(range(a)[:9]) ; len(range(a, b, c)) ; [n for n, _ in zip(range(a, b), "abc")]
        [n for n, _ in zip(range(a, b, c), "abcd")] ; next(reversed(range(a, b, c)), None)
        4 in range(a, b, c) ; range(a, b, c)[-1] ; bool(range(a, b))
    """
    ordinary = itertools.product([0, 3, -4, 9], [0, 5, -7, 10], [1, 2, -1, -3])
    far = [0, 2**63 - 2, 2**63 - 1, -(2**63), 2**62]
    check_expressions("a, b, c", expressions, ordinary, itertools.product(far, far, [1, -1, *far]))


@pytest.mark.parametrize(
    "expressions",
    [
        """
        list(enumerate(ws, 1)) ; list(enumerate(xs, start=-2)) ; list(zip(xs, ws)) ; list(zip(xs))
        list(zip(xs, ws, xs[1:])) ; list(zip(ws, (x + 1 for x in xs))) ; list(zip(iter(xs), ws))
        list(zip(xs, ws, strict=True)) ; list(map(abs, xs)) ; list(map(lambda x, w: (w, x), xs, ws))
        list(map(str.upper, ws)) ; list(filter(None, xs)) ; list(filter(str.isalpha, ws))
        next(iter(xs)) ; next((x for x in xs if x > 9), None) ; dict(zip(ws, xs))
        any(10 // x > 3 for x in xs) ; all(10 // x for x in xs) ; 3 in (x % 5 for x in xs)
        """,
        """
        sorted(ws, key=len) ; sorted(ws, key=len, reverse=True) ; sorted(ws, key=str.lower)
        sorted(xs, key=lambda x: (x % 3, -x)) ; sorted(zip(xs, ws), key=operator.itemgetter(1))
        min(ws, key=len) ; max(ws, key=len) ; max(xs, key=lambda x: x % 3, default=None)
        min(enumerate(xs), key=lambda pair: pair[1]) ; max(*xs, 0, 1) ; sum([[x] for x in xs], [])
        functools.reduce(lambda a, b: a - b, xs) ; functools.reduce(max, ws, "b") ; total_of(*xs)
        """,
        """
        [(x, w) for x in xs for w in ws if x % 2 if w] ; [[x + y for y in xs[:2]] for x in xs]
        [y for x in xs if (y := x % 7) > 2] ; {x % 9 for x in xs} ; {w: len(w) for w in ws}
        {len(w): w for w in ws} ; [xs for xs in xs] ; [c for w in ws for c in w[:2]]
        [a - b for a, b in zip(xs, xs[1:])] ; tuple(x if x > 0 else None for x in xs)
        [x for x in OFFSETS if x in xs] ; [SCORES.get(w, 0) for w in ws if w not in STOP_WORDS]
        """,
    ],
    ids=["iterators", "keys", "comprehensions"],
)
def test_iteration(expressions):
    check_expressions("xs, ws", expressions, *samples("list[int],list[str]"))


def test_sorting_long_lists_is_stable():
    rng = random.Random(1)
    lists = [[rng.randint(0, 50) / 2 for _ in range(n)] for n in (2, 31, 64, 65, 300, 2000)]
    odd = [0.0, -0.0, 1.0, float("nan"), float("inf")]
    edges = [(rng.choices(odd[:kinds], k=n),) for kinds in (3, 5) for n in (2, 3, 5, 9, 70, 200)]
    expressions = """
        sorted(xs) ; sorted(xs, reverse=True) ; sorted(enumerate(xs), key=lambda pair: pair[1] // 4)
        sorted(xs, key=lambda x: x // 4, reverse=True)
    """
    check_expressions("xs", expressions, [(xs,) for xs in lists], edges)


def test_containers_compare_nan_by_identity():
    nan, other = float("nan"), float("nan")
    expressions = """
        a in [b] ; [a] == [b] ; (a, 1) < (b, 2) ; [a, b].count(a) ; [b, a].index(a) ; len({a, b})
        {a: 1}.get(b) ; a + 0 in [a] ; {"k": a} == {"k": b}
    """
    edges = [(nan, nan), (nan, other), (0.0, -0.0)]
    check_expressions("a, b", expressions, [(1.5, 1.5), (1.5, 2.0)], edges)


@pytest.mark.parametrize("item", [*ITEMS, "list[int]"])
def test_changing_lists(item):
    statements = expressions_in("""
        c.append(x) ; c.extend(xs) ; c.extend(c) ; c.extend(v for v in xs if v) ; c.insert(i, x)
        r = c.pop() ; r = c.pop(i) ; c.remove(x) ; c.clear() ; c.reverse() ; c.sort() ; c = c.copy()
        c.sort(reverse=True) ; c.sort(key=lambda v: v == x) ; c[i] = x ; del c[i] ; del c[i:]
        del c[::2] ; c[1:i] = xs ; c[:] = c[::-1] ; c[::2] = [x, x] ; c += xs ; c += (x,)
        c = c + xs ; c *= 2 ; c[0], c[i] = c[i], c[0] ; c[i] += x ; r, *c = c ; *c, r = c
    """)
    inputs = with_members(samples(f"list[{item}],{item}", count=42))
    inputs = [[(xs, n % 9 - 4, x) for n, (xs, x) in enumerate(rows)] for rows in inputs]
    if item.startswith(("list", "tuple")):
        statements.remove("c[i] += x")
    if item == "int":
        inputs[1] += [([1, 2], i, 3) for i in EDGES["int"]]
    check_statements("xs, i, x", "list(xs)", statements, *inputs)


@pytest.mark.parametrize("key", [*KEYS, "float"])
def test_reading_dicts(key):
    expressions = """
        d ; len(d) ; bool(d) ; d[k] ; d.get(k) ; d.get(k, -1) ; (k in d, k not in e, k in d.keys())
        list(d) ; list(d.values()) ; list(d.items()) ; list(reversed(d)) ; sorted(d.items())
        sum(d.values()) ; max(d, key=d.get) ; d | e ; {**d, k: 0, **e} ; dict(d) ; d.copy()
        (d == e, d == dict(reversed(d.items()))) ; dict.fromkeys(d) ; dict.fromkeys([k, k], 0)
        {v: x for x, v in d.items()} ; {k: 1, k: 2} ; isinstance(d, dict) ; 3 in d.values()
    """
    inputs = with_members(samples(f"dict[{key},int],dict[{key},int],{key}"))
    check_expressions("d, e, k", expressions, *inputs)


@pytest.mark.parametrize("key", KEYS)
def test_changing_dicts(key):
    statements = expressions_in("""
        c[k] = 5 ; c[k] += 1 ; c[k] = c.get(k, 0) + 1 ; del c[k] ; r = c.pop(k) ; r = c.pop(k, None)
        r = c.popitem()[1] ; r = c.setdefault(k, 7) ; c.update(e) ; c.update([(k, 1), (k, 2)])
        c |= e ; c = c | e ; c.clear() ; c = c.copy() ; c[k] = c.pop(k, 0)
    """)
    statements += [
        "for x in c:\n    c[x] += 1",
        "for x in c:\n    c[k] = 0",
        "for x in list(c)[::2]:\n    del c[x]\nc.update(e)",
    ]
    inputs = with_members(samples(f"dict[{key},int],dict[{key},int],{key}", count=42))
    check_statements("d, e, k", "dict(d)", statements, *inputs)


def test_dicts_with_constant_keys():
    expressions = """
        d ; d["id"] + d["score"] ; d.get("name") ; d.get("other", 0) ; ("id" in d, "other" in d)
        len(d) ; list(d) ; {**d, "id": 0, "more": [d["id"]]} ; dict(d, score=None)
        {"b": d["name"], "a": {"inner": d["id"]}} ; dict(x=d["id"], y=d["name"])
    """
    ordinary, edges = samples("Record")
    row = ordinary[0][0]
    edges += [(dict(reversed(row.items())),), (row | {"other": 1},), ({"id": 1},), ({},)]
    check_expressions("d", expressions, ordinary, edges)


def test_equal_keys_of_different_types_are_one_key():
    expressions = """
        {n: "a", x: "b"} ; {x: "a", n: "b"} ; {n: 1}.get(x) ; x in {n} ; n in {x} ; {n, x}
        RATES.get(x) ; x in LUCKY ; (n > 0) in LUCKY ; {n: 1}.get(n > 0)
        {(n, 1): 2}.get((x, True))
    """
    ordinary = itertools.product([0, 1, 8], [0.0, 1.0, 8.0, 0.5])
    check_expressions("n, x", expressions, ordinary, itertools.product(*map(EDGES.get, ITEMS[:2])))


@pytest.mark.parametrize("key", KEYS)
def test_reading_sets(key):
    expressions = """
        a ; list(a) ; len(a) ; bool(a) ; (k in a, k not in b) ; a | b ; a & b ; a - b ; a ^ b
        (a == b, a <= b, a < a | b, a >= a & b, a > b) ; a.union(b, [k]) ; a.intersection([k])
        a.difference([k]) ; a.symmetric_difference(b) ; a.issubset(b) ; a.issuperset([k])
        a.isdisjoint(b) ; a.copy() ; set(a) ; set(list(a)) ; frozenset(a) ; sorted(a) ; {*a, k}
    """
    inputs = with_members(samples(f"set[{key}],set[{key}],{key}"))
    check_expressions("a, b, k", expressions, *inputs)


@pytest.mark.parametrize("key", KEYS)
def test_changing_sets(key):
    statements = expressions_in("""
        c.add(k) ; c.discard(k) ; c.remove(k) ; r = c.pop() ; c.clear() ; c.update(ys)
        c = c.copy()
        c |= set(ys) ; c &= {k} ; c -= {k} ; c ^= set(ys) ; c.difference_update(ys)
        c.intersection_update(xs[1:]) ; c.symmetric_difference_update(ys)
    """)
    statements += ["c.discard(k)\nc.update(ys)\nc.add(k)", "for x in c:\n    c.add(k)"]
    inputs = with_members(samples(f"list[{key}],list[{key}],{key}", count=42))
    check_statements("xs, ys, k", "set(xs)", statements, *inputs)


@pytest.mark.parametrize("item", ["int", "float", "str"])
def test_sets_and_dicts_keep_their_order_as_they_grow(item):
    rng = random.Random(2)
    convert = {"int": int, "float": lambda n: n / 4, "str": str}[item]
    sizes = [*range(1, 24), 76, 77, 78, 308, 1300]
    ordinary = [([convert(rng.randint(-999, 999) * 8) for _ in range(n)],) for n in sizes]
    edges = [([value for value in EDGES[item] + ORDINARY[item] if value == value],)]
    expressions = """
        list(set(xs)) ; [x for x in {x for x in xs}] ; list(frozenset(xs)) ; list(dict.fromkeys(xs))
        list(set(xs) - set(xs[::2])) ; list(set(xs[::3]) & set(xs)) ; list(set(dict.fromkeys(xs)))
        list({xs[0], xs[-1], xs[len(xs) // 2]}) ; len(set(xs)) ; sorted({16, 8, 0, 24, 32})
    """
    check_expressions("xs", expressions, ordinary, edges)


def test_tuples_of_a_fixed_length():
    expressions = """
        t ; t[0] ; t[-1] ; t[1:] ; t[::-1] ; t + (None,) ; t * 2 ; len(t) ; (*t, *u) ; () ; list(t)
        (t == u, t < u, t >= u[:2]) ; max(t, u) ; t[t[0] % 3] ; 1 in t ; [str(x) for x in t]
    """
    ordinary, edges = samples("tuple[int,str,float],tuple[int,str,float]")
    ordinary += [(t, (*t[:2], u[2])) for t, u in ordinary]
    t = ordinary[0][0]
    edges += [(t[:2], t), ((*t, 1), t), (list(t), t), (Point(*t), t)]
    check_expressions("t, u", expressions, ordinary, edges)


def test_named_tuples():
    expressions = """
        p ; p.x + p.y ; p[2] ; p[:2] ; p.norm() ; p._replace(tag=n) ; p._asdict() ; tuple(p)
        len(p)
        Point(p.y, p.x) ; Point(tag=n, y=1.0, x=2.0) ; Point(*p) ; Span(n) ; Span(n, stop=p.tag)
        (p == ORIGIN, p < ORIGIN, p == (p.x, p.y, n)) ; p + (n,) ; [Span(n, i) for i in range(2)]
        (isinstance(p, Point), isinstance(p, tuple), isinstance(p, Span)) ; {Span(n): 1}[n, 10]
    """
    ordinary, edges = samples("Point,int")
    check_expressions("p, n", expressions, ordinary, [*edges, ((1.0, 2.0, 3), 1), (Span(1), 1)])


def test_dataclasses():
    expressions = """
        b ; b.count ; b.label ; b.total ; b.scaled() ; b.scaled(factor=n).total ; Box(n)
        CRATE.total
        Box(n, label=b.label) ; (b == Box(b.count, b.weight, b.label), b != CRATE) ; [b, b]
        bool(b)
        isinstance(b, Box) ; Cell(n, 1) < Cell(b.count, 2) ; sorted([Cell(n, 0), Cell(b.count, 1)])
        max([b, CRATE], key=operator.attrgetter("weight"))
    """
    ordinary, edges = samples("Box,int")
    check_expressions("b, n", expressions, ordinary, [*edges, (Cell(1, 2), 1), (None, 1)])


def test_changing_dataclasses():
    statements = expressions_in("""
        c.count = n ; c.count += n ; c.weight *= 2 ; c.label += "!" ; c.add(n) ; r = c.add(1)
        c = c.scaled(n) ; c.count, alias.weight = n, 0.5 ; [c, c][n % 2].add(3) ; c.weight = n
    """)
    ordinary, edges = samples("Box,int")
    setup = "Box(b.count, b.weight, b.label)"
    check_statements("b, n", setup, statements, ordinary, [*edges, (Box(1), 2**63 - 1)])


def test_lists_keep_their_aliasing():
    expressions = """
        (a, b) ; (a, a[:], a) ; [a] * 3 ; [[0] * 2] * 2 ; [[0] * 2 for _ in a] ; {"x": a, "y": b}
        [(c := a + b), c] ; (a or b, b) ; (max(a, b), a, b) ; dict.fromkeys("xy", [1]) ; (a + [], a)
        (OFFSETS, OFFSETS) ; (TRIANGLE[1], TRIANGLE[:2]) ; (sorted([a, b]), a) ; (a * 1, list(a), a)
    """
    ordinary, edges = samples("list[int],list[int]", count=18)
    check_expressions("a, b", expressions, ordinary, edges + [(a, a) for a, _ in ordinary])


def test_nested_containers():
    expressions = """
        d ; {k: sum(v) for k, v in d.items()} ; [x for v in d.values() for x in v] ; rows[0][-1]
        [[row[i] for row in rows if i < len(row)] for i in range(2)] ; sorted(rows) ; rows == [[]]
        max(d.items(), key=lambda item: len(item[1]))
        [{"row": row, "n": len(row)} for row in rows]
        [p._replace(tag=len(rows)) for p in points] ; {p.tag: {p.tag % 3} for p in points}
    """
    inputs = samples("dict[str,list[int]],list[list[float]],list[Point]")
    check_expressions("d, rows, points", expressions, *inputs)
