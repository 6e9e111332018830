import numpy as np
from mpi4py import MPI

import mrgraph as mr

speed = np.ones(1000)  # This rank's particles.

with mr.Context(comm=MPI.COMM_WORLD, memory="500MB"):
    mean = mr.from_local_table({"speed": speed}).aggregate(speed=mr.mean("speed"))
    for step in 1, 2, 3:
        speed *= 2  # The simulation's own step.
        assert mean.compute() == {"speed": 2**step}
