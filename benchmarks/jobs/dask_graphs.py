"""One Dask program under either scheduler: dask_graphs.py small|array mrgraph|distributed

Start the mrgraph run with mpiexec. The other starts its own two worker processes, on loopback.
"""

import operator
import sys

SMALL_LEAVES = 10_000
ARRAY_SIDE, BLOCK_SIDE = 16_000, 1_000


def collatz_steps(n):
    steps = 0
    while n > 1:
        n, steps = (3 * n + 1 if n % 2 else n // 2), steps + 1
    return steps


def small():
    """20,000 tasks: the leaves, a binary tree of sums over them, and one to show the total."""
    from dask import delayed

    leaf, add = delayed(collatz_steps), delayed(operator.add)
    level = [leaf(n) for n in range(1, SMALL_LEAVES + 1)]
    while len(level) > 1:
        odd_one = level[-1:] if len(level) % 2 else []
        level = [*map(add, level[::2], level[1::2]), *odd_one]
    return delayed(str)(level[0])


def array():
    """A 2 GB matrix in 256 blocks, of which each meets its mirror image."""
    import dask.array as da

    x = da.random.default_rng(0).random((ARRAY_SIDE, ARRAY_SIDE), chunks=BLOCK_SIDE)
    return (x + x.T).std(axis=0).sum().round(6)


def on_mrgraph(job):
    import mrgraph as mr

    answer = job().compute(scheduler=mr.dask_get)
    if mr.rank() == 0:
        print(answer)


def on_distributed(job):
    from distributed import Client, LocalCluster

    workers = {"n_workers": 2, "threads_per_worker": 1, "processes": True}
    cluster = LocalCluster(host="127.0.0.1", dashboard_address=None, **workers)
    with cluster, Client(cluster):
        print(job().compute())


if __name__ == "__main__":
    job = {"small": small, "array": array}[sys.argv[1]]
    {"mrgraph": on_mrgraph, "distributed": on_distributed}[sys.argv[2]](job)
