"""Clusters poses by the root mean square distance (RMSD) between their atoms.

`compositions` is a string array and `atoms` a large binary array, both made from the results of
`pack`. The poses of ligand `i` are `rows[bounds[i] : bounds[i + 1]]`, from the best to the worst.
A *place* is an index into `rows`.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

def pack(
    atom_offsets: NDArray[np.int32], types: pa.Array, coordinates: NDArray[np.float64], /
) -> tuple[NDArray[np.int32], bytes, NDArray[np.int32], NDArray[np.bool_]]:
    """Sorts the atoms of each pose by type.

    Returns the offsets and text of the compositions, such as "6 A, 1 HD", the packed poses, and
    whether each can be clustered. That needs atoms, at finite and sensible positions. A packed pose
    has three numbers for each atom, and three more.
    """

def mismatches(
    compositions: pa.Array, atoms: pa.Array, rows: NDArray[np.int64], bounds: NDArray[np.int64], /
) -> NDArray[np.int64]:
    """Returns the place of each ligand's first pose with other atoms than its best, or -1."""

def cluster(
    compositions: pa.Array,
    atoms: pa.Array,
    rows: NDArray[np.int64],
    bounds: NDArray[np.int64],
    tolerance: float,
    threads: int,
    /,
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Returns the place of each pose's leader, and the distance to it.

    A pose joins the first leader that is nearer than the tolerance, or else becomes a leader. Only
    a ligand with very many poses uses several of the `threads`, which do not affect the result.
    """

def distances(
    compositions: pa.Array,
    atoms: pa.Array,
    rows: NDArray[np.int64],
    bounds: NDArray[np.int64],
    leaders: NDArray[np.int64],
    /,
) -> NDArray[np.float64]:
    """Returns each pose's distance to the pose at a place of the same ligand, or NaN for -1."""
