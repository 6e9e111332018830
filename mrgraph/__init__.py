"""A Dask-style task graph compiler that targets MPI."""
