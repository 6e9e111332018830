"""Random graphs of Table verbs over many Arrow types, to check the schema of every node."""

import random
from collections import Counter

import pyarrow as pa
from typed_columns import CALLS, COLUMNS

import mrgraph as mr
from mrgraph.ir.aggregates import AGGREGATES


def _source(rng):
    chosen = {f"c{n}": COLUMNS[name] for n, name in enumerate(rng.sample(list(COLUMNS), 3))}
    key = pa.array([1, 2, None], rng.choice([pa.int8(), pa.int64(), pa.float32()]))
    return mr.from_table({"k": key, **chosen})


def _call(rng, table):
    def argument():
        return mr.col(rng.choice(table.columns)) if rng.random() < 0.8 else mr.lit(2)

    # These two functions read columns that only the table with every type has.
    names = [name for name in CALLS if name not in ("where", "octree_key")]
    return CALLS[rng.choice(names)](argument, rng)


def _combine(rng, table):
    aggregate = getattr(mr, rng.choice(list(AGGREGATES)))(rng.choice(table.columns))
    return table.combine("k", c0=aggregate, rows=mr.count())


def _merge(rng, table):
    how = rng.choice(["inner", "left", "right", "outer", "semi", "anti"])
    options = rng.choice([{}, {"strategy": "sort"}, {"within": 1}, {"where": mr.lit(1) > 0}])
    return table.merge(_source(rng), "k", how, suffixes=("", f"_{rng.randrange(99)}"), **options)


_VERBS = {
    "assign": lambda rng, t: t.assign(**{rng.choice(["c1", "x"]): _call(rng, t)}),
    "select": lambda rng, t: t.select("k", y=_call(rng, t)),
    "filter": lambda rng, t: t.filter(_call(rng, t)),
    "rename": lambda rng, t: t.rename({t.columns[-1]: f"r{rng.randrange(99)}"}),
    "combine": _combine,
    "merge": _merge,
    "distinct": lambda rng, t: t.distinct(),
    "sort": lambda rng, t: rng.choice([t.sort("k"), t.topk(2, "k")]),
    "concat": lambda rng, t: mr.concat([t, t.assign(k=mr.col("k").cast(float))]),
    "repartition": lambda rng, t: rng.choice([t.repartition("k"), t.sample(0.5, seed=1)]),
    "persist": lambda rng, t: t.persist(),
}


def check_random_graph(seed):
    """Collective. Applies random verbs, and returns how often each one ran and was checked."""
    rng, checked = random.Random(seed), Counter()
    table = _source(rng)
    for _ in range(6):
        verb = rng.choice(list(_VERBS))
        try:
            candidate = _VERBS[verb](rng, table)
        except (TypeError, ValueError, KeyError):
            continue
        try:
            # A result takes its types from its batches, and from the schema only if it has none.
            result = candidate.compute()
        except mr.TaskError as error:
            # A value may overflow or divide by zero, but the types have been checked.
            assert isinstance(error.__cause__, ValueError | ArithmeticError), (seed, error)
            continue
        assert result.schema == candidate.schema, (seed, verb)
        assert candidate.columns == result.column_names, (seed, verb)
        table = candidate
        checked[verb] += 1
    return checked
