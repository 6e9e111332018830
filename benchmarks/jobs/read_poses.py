"""Reads some columns of a pose file and drops them: python read_poses.py FILE COLUMN..."""

import sys

import mrgraph as mr

poses = mr.read_poses(sys.argv[1], columns=sys.argv[2:])
# A function needs all its columns, so none is pruned.
sizes = poses.map_batches(lambda batch: {"rows": len(batch)}, format="arrow", schema={"rows": int})
sizes.aggregate(rows=mr.sum("rows")).compute()
