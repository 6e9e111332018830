"""Jobs that use every kind of operator between them, for the tests of what pictures show."""

import operator
from pathlib import Path

import mrgraph as mr
from mrgraph import col


def pairs(count=9):
    return mr.from_sequence([(n % 3, n) for n in range(count)])


def table(rows=9):
    return mr.from_table({"k": [n % 3 for n in range(rows)], "v": list(range(rows))})


def other():
    return mr.from_table({"k": [1, 2], "w": [3, 4]})


def unsized():
    return table().map_batches(dict, schema={"k": int, "v": int})


def total(key, values):
    return sum(values)


def meet(*groups):
    yield 1


def own_partition(merger, left, right):
    return [merger], [merger]


def negated(pair):
    return -pair[1]


def counting(count, record):
    return count + 1


def space():
    maps = mr.ShuffleSpace(mol=pairs(7), site=pairs(8), lab=pairs(9))
    return maps.reduce(meet, "mol", "site"), maps.reduce(meet, "site", "lab")


def persisted():
    left, right = mr.persist(table().repartition("k"), other().repartition("k"))
    return left.repartition("k").merge(right, on="k", how="left").combine("k", n=mr.count())


def several_outputs():
    rows = table().filter(col("v") > 1).rename(v="x").assign(y=col("x") + 1, z=col("y") * 2)
    totals = rows.aggregate(s=mr.sum(col("x") * 2), m=mr.median("y"), u=mr.nunique("k"))
    return rows.drop("y").topk(3, "x"), rows.count(), totals, rows.describe()


def writes():
    folder, rows = Path("never-written"), table()
    return (
        rows.to_parquet(folder / "a", partition_by="k", compute=False),
        rows.to_csv(folder / "b.csv", single_file=True, compute=False),
        pairs().to_text(folder / "c", compute=False),
        pairs().to_files(folder / "d", compute=False),
    )


def windows():
    rows = table().assign(last=col("v").shift(1).over("k", order_by="v"))
    rows = rows.assign(sums=col("v").cum_sum().over("k", order_by="v"))
    return rows.filter(col("v") > mr.mean("v").over("k")).select(
        "k", share=col("sums") / mr.sum("last")
    )


def triangles():
    edges = table(3000)
    paths = edges.merge(edges.select(v=col("k"), w=col("v")), on="v")
    return paths.merge(edges.select(w=col("k"), k=col("v")), on=["w", "k"]).count()


JOBS = {
    "words": lambda: mr.from_sequence(["a b"]).flat_map(str.split).frequencies().topk(2, negated),
    "folds": lambda: (
        pairs().foldby(negated, counting, 0, max).combine(operator.add).distinct().max(key=negated),
        pairs(5).map(negated).sum(),
        pairs(6).fold(max),
    ),
    "groups": lambda: pairs().groupby(negated).cogroup(pairs(5).reduce(total)).map_partitions(list),
    "arranged": lambda: mr.concat(
        [pairs().sort(negated), pairs(5).sample(0.5).repartition(), pairs(6).repartition(negated)]
    ),
    "try_map": lambda: pairs().try_map(negated),
    "one side of try_map": lambda: mr.from_local([(1, 2)]).try_map(negated)[0].to_table("x"),
    "general merge": lambda: mr.merge(pairs(), pairs(5), meet, selector=own_partition),
    "space": space,
    "persisted": persisted,
    "several outputs": several_outputs,
    "writes": writes,
    "windows": windows,
    "as-of": lambda: table().merge_asof(other().assign(v=col("w")), "v", by="k").to_bag(),
    "band": lambda: table().merge(other(), left_on="v", right_on="w", within=1, how="outer"),
    "routed": lambda: (
        unsized().merge(unsized(), on="k").combine("k", n=mr.count(), m=mr.median("v"))
    ),
    "per group": lambda: table().topk(1, "v", per="k").reduce("k", dict).sort("v").sort("v"),
    "from_map": lambda: mr.from_map(dict, [{"x": [[1]]}]).explode("x").drop("y", strict=False),
    "triangles": triangles,
}


def items_of(name):
    items = JOBS[name]()
    return items if isinstance(items, tuple) else (items,)
