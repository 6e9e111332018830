"""Moves bytes between ranks. It is the only package that imports mpi4py, and builds on `launch`.

`base` defines the interface, and `connect` chooses an implementation: `local` or `mpi`.
"""
