"""All that knows the form of Dask's graphs."""
