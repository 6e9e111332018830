import operator

import mrgraph as mr

pairs = mr.from_sequence([("a", 1), ("b", 5), ("a", 2)])
assert sorted(pairs.combine(operator.add).compute()) == [("a", 3), ("b", 5)]

table = mr.from_table({"k": ["a", "b", "a"], "x": [1.0, None, 3.0]})
span = mr.Aggregate(
    "x",
    partial=lambda values: (values.min(), values.max()),
    combine=lambda a, b: (min(a[0], b[0]), max(a[1], b[1])),
    finalize=lambda ends: ends[1] - ends[0],
)
groups = table.combine("k", n=mr.count(), mean=mr.mean("x"), span=span)
result = groups.sort("k").compute().to_pydict()
assert result == {"k": ["a", "b"], "n": [2, 1], "mean": [2.0, None], "span": [2.0, None]}

from mrgraph import col

sales = mr.from_table(
    {
        "shop": ["a", "a", "a", "b"],
        "item": ["tea", "jam", "egg", "tea"],
        "price": [4.0, 9.0, 1.0, 5.0],
        "units": [2, 1, 6, 3],
    }
)
shops = sales.combine(
    "shop",
    revenue=mr.sum(col("price") * col("units")),
    typical=mr.median("price"),
    dearest=mr.max_by("item", "price"),
)
assert shops.sort("shop").take(1).to_pylist() == [
    {"shop": "a", "revenue": 23.0, "typical": 4.0, "dearest": "jam"}
]

best = sales.topk(2, "price", per="shop")
assert best.sort(["shop", "price"]).compute()["item"].to_pylist() == ["tea", "jam", "tea"]

summary = {row["statistic"]: row for row in sales.describe().compute().to_pylist()}
assert (summary["50%"]["price"], summary["max"]["item"]) == (4.5, "tea")
