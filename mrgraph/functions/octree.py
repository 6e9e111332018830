"""The options and the kernel of `octree_key`."""

import math
import operator
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph._kernels import octree
from mrgraph.functions import values
from mrgraph.functions.values import Value

# A key is an int64, and takes three bits for each level.
MAX_DEPTH = 21

Corner = tuple[float, ...]


def parse_options(bounds: Any, depth: int) -> tuple[Corner, Corner, int]:
    """Checks the user's arguments. Returns the box's low corner, its high corner and the depth."""
    depth = operator.index(depth)
    if not 0 <= depth <= MAX_DEPTH:
        raise ValueError(f"depth must be between 0 and {MAX_DEPTH}, not {depth}")
    box = np.asarray(bounds, dtype=float)
    if box.shape not in ((2,), (2, 3), (3, 2)):
        raise ValueError(f"bounds must be (low, high), or such a pair for each axis: {bounds!r}")
    lows, highs = np.broadcast_to(box.T if box.shape == (2, 3) else box, (3, 2)).T.tolist()
    if not all(-math.inf < low < high < math.inf for low, high in zip(lows, highs, strict=True)):
        raise ValueError(f"bounds must be finite, with low below high: {bounds!r}")
    return tuple(lows), tuple(highs), depth


def cell_keys(x: Value, y: Value, z: Value, low: Corner, high: Corner, depth: int) -> pa.Array:
    """Returns the key of each point's cell, or null for a point outside the box."""
    rows = values.rows_of(x, y, z)
    axes = [values.as_array(axis, rows) for axis in (x, y, z)]
    xs, ys, zs = map(values.to_floats, axes)
    keys, any_outside = octree.keys(xs, ys, zs, low, high, depth)
    valid = values.valid_rows(*axes)
    if any_outside:
        valid = keys >= 0 if valid is None else valid & (keys >= 0)
    return values.from_numpy(keys, valid)
