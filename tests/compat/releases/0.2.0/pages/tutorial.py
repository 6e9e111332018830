import operator

import mrgraph as mr

lines = mr.from_sequence(["the pose fits", "the pose slips", "the end"])  # or mr.read_text("*.txt")
pairs = lines.flat_map(str.split).map(lambda word: (word, 1))
counts = pairs.combine(operator.add)

top = counts.topk(2, key=lambda pair: pair[1]).compute()
assert top == [("the", 3), ("pose", 2)]
if mr.rank() == 0:
    print(top)

import numpy as np

rng = np.random.default_rng(0)
data = {"ligand": rng.integers(0, 3, 10_000), "energy": rng.normal(-5, 2, 10_000)}
mr.from_table(data).to_parquet("poses", overwrite=True)

poses = mr.read_parquet("poses")
bound = poses.filter(mr.col("energy") < 0)
best = bound.combine("ligand", n=mr.count(), low=mr.min("energy"))

names = mr.from_table({"ligand": [0, 1, 2], "name": ["aspirin", "biotin", "caffeine"]})
ranking = best.merge(names, on="ligand").sort("low")
table = ranking.compute()  # a pyarrow.Table
assert table["low"][0].as_py() == data["energy"].min()

weighted = poses.map_batches(lambda batch: {**batch, "weight": np.exp(-batch["energy"] / 0.593)})
medians = poses.reduce(
    "ligand", lambda group: {"ligand": group["ligand"][0], "median": np.median(group["energy"])}
)
total, medians = mr.compute(weighted.aggregate(z=mr.sum("weight")), medians)
assert total["z"] > 0 and len(medians) == 3

if mr.rank() == 0:
    print(ranking.explain())
ranking.visualize("plan.svg")

energies = poses.select("energy").persist()
low, high = -20.0, 10.0
while high - low > 0.001:
    middle = (low + high) / 2
    below = energies.filter(mr.col("energy") < middle).count().compute()
    low, high = (middle, high) if below < 1000 else (low, middle)
assert abs(low - np.quantile(data["energy"], 0.1)) < 0.01

mr.last_run().report("run.html")

inverses, failures = mr.from_sequence([2, 1, 0]).try_map(lambda n: 1 / n)
assert inverses.compute() == [0.5, 1.0]
assert [(f.record, f.error) for f in failures.compute()] == [(0, "ZeroDivisionError")]
