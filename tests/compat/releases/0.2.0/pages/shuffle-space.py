import mrgraph as mr

space = mr.ShuffleSpace(
    mol=mr.from_sequence([("aspirin", 3), ("aspirin", 5), ("biotin", 9)]),
    site=mr.from_sequence([("cox", 4), ("avidin", 9)]),
    lab=mr.from_sequence([("north", 100)]),
)


def score(mol, site):
    (name, sizes), (target, pockets) = mol, site
    yield name, target, min(abs(size - pocket) for size in sizes for pocket in pockets)


def price(site, lab):
    yield site[0], lab[0], sum(site[1]) * min(lab[1])


fits = space.reduce(score, "mol", "site")
costs = space.reduce(price, "site", "lab")
scores, prices = mr.compute(fits, costs)

assert len(scores) == 4 and ("biotin", "avidin", 0) in scores
assert mr.last_run().shuffles == 1

wide = space.reduce(score, "mol", "site", shape={"mol": 48, "site": 32})
assert "48 x 32" in wide.explain(ranks=1536)

ab = mr.from_table({"a": [1, 1, 2, 2, 3], "b": [2, 3, 3, 4, 4]})
bc, ac = ab.rename(a="b", b="c"), ab.rename(b="c")
triangles = ab.merge(bc, on="b").merge(ac, on=["a", "c"])

assert triangles.count().compute() == 2
assert "2 x 2 x 2" in triangles.explain(ranks=8)
