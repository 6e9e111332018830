"""Finding the launcher, starting and ending ranks, and handling signals.

A launcher is the program that starts a job's ranks, such as mpiexec or srun. This package lies
below `transport`: it imports neither that package nor mpi4py.
"""
