"""Lets plain `pickle` load rows of `Table.to_bag` that release 0.1.0 pickled under this name."""

from mrgraph.data.rows import _make_row as _make_row
