import mrgraph as mr

counts = mr.from_sequence(["a b a"] * 1000).flat_map(str.split).frequencies()
print(counts.explain(ranks=1536))
counts.visualize("plan.svg")
