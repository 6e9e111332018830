import mrgraph as mr


def simulate(seed):
    return seed, 1 / (seed % 7)


results, failures = mr.from_sequence(range(20)).try_map(simulate)
results = results.checkpoint("simulated", resume=True)
assert results.count().compute() == 17
assert [failure.record for failure in failures.compute()] == [0, 7, 14]
