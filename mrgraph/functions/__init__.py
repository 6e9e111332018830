"""The typing rules and kernels of expression functions and aggregates.

They work on Arrow types and arrays, and know nothing of graphs or ranks. The tables that name them
are in `ir/function_table.py` and `ir/aggregates.py`.
"""
