import mrgraph as mr

lines = mr.from_sequence(["to be or", "not to be"])
counts = lines.flat_map(str.split).frequencies()
counts.visualize("plan.svg")

result = dict(counts.compute())  # Every rank gets the result.
if mr.rank() == 0:
    print(result["be"])
