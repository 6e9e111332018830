"""Compiles a logical graph into a physical plan.

The graph is rewritten (`rewrites`), turned into physical operators (`rules`) and scheduled into
supersteps (`physical`). Nothing in this package reads a file or calls MPI.
"""
