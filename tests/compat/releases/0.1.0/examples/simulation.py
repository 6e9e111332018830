"""Analyses a running simulation in place: particles drift into a well, and a cluster forms.

mpiexec -n 4 python examples/simulation.py
"""

import numpy as np
from mpi4py import MPI

import mrgraph as mr
from mrgraph.apps.octree import cluster

PARTICLES, WELL = 6_000, np.array([[0.3], [-0.6], [0.7]])

comm = MPI.COMM_WORLD
everywhere = np.random.default_rng(0).uniform(-1, 1, (3, PARTICLES))
positions = everywhere[:, comm.rank :: comm.size].copy()

with mr.Context(comm=comm):
    # The arrays are borrowed, so each run sees the positions of its own time step.
    particles = mr.from_local_table(dict(zip("xyz", positions, strict=True)))
    for step in range(1, 31):
        positions += 0.1 * (WELL - positions)
        # The simulation's own messages never meet those of the analysis.
        spread = comm.allreduce(np.abs(positions - WELL).max(), MPI.MAX)
        if step % 10 == 0:
            found = cluster(particles, density=0.05, bounds=(-1, 1))
            if comm.rank == 0:
                print(f"step {step}: spread {spread:.3f}, dense down to level {found.level}")
