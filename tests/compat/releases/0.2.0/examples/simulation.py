"""Analyses a running simulation in place, while its particles drift into a well and form a cluster.

Usage:
    mpiexec -n 4 python examples/simulation.py
"""

import numpy as np
from mpi4py import MPI

import mrgraph as mr
from mrgraph.apps.octree import cluster

PARTICLE_COUNT = 6_000
WELL = np.array([[0.3], [-0.6], [0.7]])

comm = MPI.COMM_WORLD
all_positions = np.random.default_rng(0).uniform(-1, 1, (3, PARTICLE_COUNT))
positions = all_positions[:, comm.rank :: comm.size].copy()

with mr.Context(comm=comm):
    # The Table refers to the arrays without copying them, so each run sees the current positions.
    particles = mr.from_local_table(dict(zip("xyz", positions, strict=True)))
    for step in range(1, 31):
        positions += 0.1 * (WELL - positions)
        # mrgraph uses a duplicate of `comm`, so the simulation can keep making its own MPI calls.
        spread = comm.allreduce(np.abs(positions - WELL).max(), MPI.MAX)
        if step % 10 == 0:
            clusters = cluster(particles, density=0.05, bounds=(-1, 1))
            if comm.rank == 0:
                print(f"step {step}: spread {spread:.3f}, dense down to level {clusters.level}")
