"""Runs the same Dask program on mrgraph or on dask.distributed.

    mpiexec -n 2 python dask_graphs.py small|array mrgraph
    python dask_graphs.py small|array distributed

dask.distributed starts two worker processes on this machine.
"""

import operator
import sys

LEAF_TASKS = 10_000
ARRAY_SIDE, BLOCK_SIDE = 16_000, 1_000


def collatz_steps(n):
    steps = 0
    while n > 1:
        n, steps = (3 * n + 1 if n % 2 else n // 2), steps + 1
    return steps


def small():
    """Builds 20,000 small tasks, which compute 10,000 numbers and add them up in a binary tree."""
    from dask import delayed

    leaf, add = delayed(collatz_steps), delayed(operator.add)
    level = [leaf(n) for n in range(1, LEAF_TASKS + 1)]
    while len(level) > 1:
        unpaired = level[-1:] if len(level) % 2 else []
        level = [*map(add, level[::2], level[1::2]), *unpaired]
    return delayed(str)(level[0])


def array():
    """Adds a 2 GB matrix of 256 blocks to its transpose, and reduces the result to one number."""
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
