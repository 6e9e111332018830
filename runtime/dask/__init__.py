"""The code that depends on the internal form of Dask's task graphs."""
