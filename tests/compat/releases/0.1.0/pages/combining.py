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
assert table.combine("k", n=mr.count(), mean=mr.mean("x"), span=span).sort(
    "k"
).compute().to_pydict() == {"k": ["a", "b"], "n": [2, 1], "mean": [2.0, None], "span": [2.0, None]}
