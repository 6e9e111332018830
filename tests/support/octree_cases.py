"""Synthetic points in each file format, and helpers that run the octree command in-process."""

import contextlib
import csv
import gzip
import io
import json
import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from poses import WRITERS, make_poses, plain_octree, pose_text

import mrgraph as mr
from mrgraph import cli


def make_points(count, seed=0):
    rng = random.Random(seed)
    spreads = [rng.choice([0.001, 0.1, 1.5]) for _ in range(count)]
    return [tuple(round(rng.gauss(c, s), 6) for c in (0.3, -1, 0.6)) for s in spreads]


POINTS, POSES = make_points(200), make_poses(60)
LINES = [" ".join(map(str, point)) for point in POINTS]
OPTIONS = ["--bounds", "-4", "4", "--density", "0.07"]
ANSWER = plain_octree(POINTS, (-4, 4), density=0.07)


def table_of(points):
    columns = [pa.array([point[axis] for point in points], pa.float64()) for axis in range(3)]
    return mr.from_table(dict(zip("xyz", columns, strict=True)))


def command(*words):
    """Collective. Runs the octree command, and returns rank 0's status, stdout and stderr."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = cli.main(["octree", *map(str, words)])
    return mr.from_local([(status, out.getvalue(), err.getvalue())]).compute()[0]


def answer(*words):
    """Collective. Runs the octree command, asserts success, and returns its JSON result."""
    status, out, err = command(*words, "--json")
    assert status == 0, err
    return json.loads(out)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("octree")
    for name in WRITERS:
        (folder / name).write_text(pose_text(name, POSES))
    (folder / "points.xyz").write_text("\n".join(LINES))
    (folder / "points.txt").write_text("x y z\n" + "\n".join(LINES))
    rows = (f"p{n},{x},{y},{z},{-n / 4}" for n, (x, y, z) in enumerate(POINTS))
    (folder / "points.csv").write_text("file,X,Y,Z,Energy\n" + "\n".join(rows))
    x, y, z = zip(*POINTS, strict=True)
    pq.write_table(pa.table({"z": z, "x": x, "y": y}), folder / "points.parquet", row_group_size=64)
    np.save(folder / "points.npy", POINTS)
    np.save(folder / "points-wide.npy", np.array([x, y, z, x]).T)
    np.save(folder / "points-named.npy", np.array(POINTS, [(axis, float) for axis in "xyz"]))
    for path in list(folder.iterdir()):
        Path(f"{path}.gz").write_bytes(gzip.compress(path.read_bytes()))
    return folder


def read_members(folder):
    parts = sorted(Path(folder).glob("*.csv"))
    return [row for part in parts for row in csv.DictReader(part.read_text().splitlines())]
