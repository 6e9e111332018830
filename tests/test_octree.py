import contextlib
import csv
import gzip
import io
import json
import math
import os
import random
import re
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from poses import WRITERS, key_of, make_poses, plain_octree, pose_text, slopes

import mrgraph as mr
from harness import DATA, ROOT, needs_data, on_ranks, run
from mrgraph import cli
from mrgraph.apps.octree import cluster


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
    """Runs the command on this process's ranks. Rank 0's status, output and messages."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = cli.main(["octree", *map(str, words)])
    return mr.from_local([(status, out.getvalue(), err.getvalue())]).compute()[0]


def answer(*words):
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


@needs_data
@on_ranks(1, 2, 3, 8)
def test_known_answers():
    tied = dict.fromkeys(["4372554", "5226101", "5260360"], 29)
    for name, options, level, count, first in [
        ("ligands/autodock/1stp.dlg", "--density 0.1", 8, 1, {"43334417": 16}),
        ("ligands/autodock/3ce3.dlg", "--density 0.1", 7, 2, {"4333717": 14, "5222606": 11}),
        ("ligands/rows/1a9u.txt", "--format rows --min-count 3", 6, 1, {"433323": 4}),
        ("points/bunny.xyz", "--bounds -32 32 --density 0.01", 5, 47, {"43706": 401}),
        ("points/bunny.xyz", "--bounds -32 32 --density 0.001", 7, 147, tied),
    ]:
        found = answer(DATA / name, *options.split())
        cells = [(cell["key"], cell["count"]) for cell in found["cells"]]
        assert (found["level"], len(cells), cells[: len(first)]) == (level, count, [*first.items()])


@on_ranks(1, 3)
def test_every_format(files):
    of_poses = plain_octree([slopes(atoms) for atoms, _ in POSES], (-10, 10), min_count=5)
    assert of_poses["level"] > 5 and ANSWER["level"] > 5
    for path in sorted(files.iterdir())[:: mr.size()]:
        if path.name.startswith("points"):
            assert answer(path, *OPTIONS) == ANSWER, path
        else:
            assert answer(path, "--min-count", 5) == of_poses, path


@on_ranks(1, 2, 5)
def test_random_searches_agree_with_trying_every_level():
    rng = random.Random(mr.size())
    for _ in range(25 // mr.size()):
        points = make_points(rng.choice([0, 1, 3, 300]), rng.random())
        points += rng.choices(points, k=len(points) // 2) + [(0, 0, 0), (4, -4, 2)][: len(points)]
        options = rng.choice([{"density": rng.choice([1, 0.3, 0.02])}, {"min_count": 4}])
        options["depth"] = rng.choice([0, 1, 2, 6, 15, 21])
        with mr.Context(buffer=4096), warnings.catch_warnings(action="ignore"):
            found = cluster(table_of(points), bounds=(-4, 4), **options)
        assert found == plain_octree(points, (-4, 4), **options), options


@on_ranks(1, 3)
def test_the_bounding_cube_holds_every_finite_point():
    points = [(100.0, 0.0, -2.0), (108.0, 1.0, 0.0), (100.5, 0.5, -1.5)]
    points += [(math.nan, 99.0, 0.0), (1.0, math.inf, 0.0), (None, -50.0, 0.0)]
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = cluster(table_of(points), min_count=2)
    assert found == plain_octree(points, ([100, 0, -2], [108, 8, 6]), min_count=2)
    assert (found.skipped, found.level, found.cells[0].high) == (3, 4, [100.5, 0.5, -1.5])
    assert ["skipped 3 of" in str(w.message) for w in caught] == [True] * (mr.rank() == 0)
    for alike in [(1e300, 0.0, 2.0)] * 2, [(-1.7e308, 0.0, 0.0), (1.7e308, 0.0, 0.0)]:
        assert cluster(table_of(alike), min_count=1).points == 2
    assert cluster(table_of([]), density=0.5).cells == []


def test_the_threshold_is_exact():
    assert math.ceil(0.07 * 100) == 8
    assert cluster(table_of(POINTS[:100]), density=0.07).min_count == 7


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({}, TypeError),
        ({"density": 0.1, "min_count": 2}, TypeError),
        ({"density": 10}, ValueError),
        ({"density": math.nan}, ValueError),
        ({"min_count": 0}, ValueError),
        ({"min_count": 1, "bounds": (4, -4)}, ValueError),
        ({"min_count": 1, "depth": 22}, ValueError),
    ],
)
def test_wrong_arguments(options, error):
    with pytest.raises(error):
        cluster(table_of(POINTS), **options)


def as_csv(delimiter=",", decimal="."):
    return "\n".join(line.replace(".", decimal).replace(" ", delimiter) for line in LINES)


FORTRAN = "\n\n".join("\t".join(f"{v:.8E}".replace("E", "D") for v in p) + " 7" for p in POINTS)
SAVED = {
    "notes.txt": (f"# made by hand\n\nX\tY\tZ w\n{FORTRAN} # the end", []),
    "windows.csv": (f"\ufeffx, y, Z\n{as_csv()}\n,,\n".replace("\n", "\r\n"), []),
    "commas.txt": (as_csv(" ", ","), ["--decimal ,"]),
    "german.csv": (f"x;y;z\n{as_csv(';', ',')}", ["--delimiter ;", "--decimal ,"]),
    "tabs.csv": (f"x\ty\tz\n{as_csv(chr(9))}", [r"--delimiter \t"]),
    "titled.csv": (f"Run 12\nx,y,z\n{as_csv()}", ["--skip-rows 1"]),
    "titled.xyz": (f"200\nA cloud\n{as_csv(' ')}", ["--skip-rows 2"]),
    "bare.csv": (as_csv(), ["--no-header"]),
    "named.csv": (f"east,north,up\n{as_csv()}", ["--columns east north 3"]),
    "atoms.xyz": ("\n".join(f"C {line}" for line in LINES), ["--columns 2 3 4"]),
    "commas.xyz": (f"x,y,z\n{as_csv()}", ["--delimiter ,"]),
    "wide.txt": (as_csv(" ").encode("utf-16"), ["--encoding utf-16"]),
    "points.dat": (as_csv(" "), ["--format xyz"]),
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them(tmp_path, name):
    text, mends = SAVED[name]
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    words = [tmp_path / name, *OPTIONS]
    for mend in mends:
        status, out, err = command(*words)
        assert (status, out) == (1, "") and name in err and mend.split()[0] in err
        assert "=" not in err
        words += mend.split()
    assert answer(*words) == ANSWER


def read_members(folder):
    parts = sorted(Path(folder).glob("*.csv"))
    return [row for part in parts for row in csv.DictReader(part.read_text().splitlines())]


@on_ranks(1, 3)
def test_members(files, tmp_path):
    poses = [(slopes(atoms), energy) for atoms, energy in POSES]
    scored = [(point, -n / 4) for n, point in enumerate(POINTS)]
    for inputs, end in [
        ({"poses.dlg": poses, "poses.mol2": poses, "poses.sdf.gz": poses}, 10),
        ({"points.csv": scored, "points.txt": [(point, None) for point in POINTS]}, 4),
    ]:
        options = ["--bounds", -end, end, "--density", 0.02, "--members", tmp_path / str(end)]
        found = answer(*(files / name for name in inputs), *options)
        expected = [
            (cell["key"], str(files / name), position, energy)
            for cell in found["cells"]
            for name, rows in inputs.items()
            for position, (point, energy) in enumerate(rows)
            if key_of(point, [-end] * 3, [end] * 3, found["level"]) == cell["key"]
        ]
        assert len(expected) == sum(cell["count"] for cell in found["cells"]) > 0
        assert expected == [
            (row["key"], row["file"], int(row["position"]), json.loads(row["energy"] or "null"))
            for row in read_members(tmp_path / str(end))
        ]


def test_members_are_replaced_only_when_asked(files, tmp_path):
    words = [files / "points.xyz", "--members", tmp_path / "members", "--min-count"]
    assert answer(*words, 200)["cells"] and len(read_members(tmp_path / "members")) == 200
    assert "exists; pass --overwrite" in command(*words, 201)[2]
    assert not answer(*words, 201, "--overwrite")["cells"]
    assert read_members(tmp_path / "members") == []


def test_skipped_poses_are_counted_and_told(tmp_path):
    odd = [([(1, 2, 3)], 0), ([(1, 0, 0), (1, 1, 1)], 0), ([(0, 0, 0), (0.01, 1, 1)], 0)]
    (tmp_path / "a.pdb").write_text(pose_text("poses.pdb", POSES[::3] + odd))
    status, out, err = command(tmp_path / "a.pdb", "--density", 1)
    assert status == 0 and "poses: 20 (3 skipped)" in out
    assert "2 of 23 poses: a slope is not defined" in err
    assert "1 of 23 poses: a slope is outside [-10, 10]" in err


def test_poses_and_points_do_not_mix(files):
    assert "cannot be clustered together" in command(files, "--min-count", 1)[2]


def test_resuming_from_a_checkpoint(tmp_path):
    path, folder = tmp_path / "points.xyz", tmp_path / "saved"
    path.write_text("\n".join(LINES))
    words = [path, "--checkpoint", folder, "--density", 0.07]
    first = json.loads(run(["-m", "mrgraph", "octree", *words, "--json"], ranks=2).stdout)
    assert first == answer(path, "--density", 0.07)
    other_density = answer(path, "--density", 0.5)

    # With the same size and time, a file is taken for the same, so this shows that it is not read.
    stamp = path.stat()
    path.write_text("?" * stamp.st_size)
    os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert answer(*words) == first and answer(*words[:-1], 0.5) == other_density
    assert "another --depth" in command(*words, "--depth", 9)[2]
    assert "another --bounds" in command(*words, "--bounds", -9, 9)[2]
    path.write_text("\n".join(LINES[1:]))
    assert f"other files: {path} is new, changed or gone" in command(*words)[2]

    # As if the job had been killed while it wrote the keys.
    (folder / "keys").rename(folder / ".partial")
    assert answer(*words)["points"] == len(LINES) - 1
    assert "neither empty nor a checkpoint" in command(path, "--checkpoint", tmp_path, *OPTIONS)[2]


def test_pictures_and_report(files, tmp_path):
    outputs = ["--plot", "a.svg", "--plan", "b.dot", "--report", "c.html"]
    words = ["-m", "mrgraph", "octree", files / "points.xyz", *OPTIONS, *outputs, "-n", 2]
    assert run(words, cwd=tmp_path).stdout.count(f"level: {ANSWER['level']}\n") == 1
    assert f"Dense cells at level {ANSWER['level']}" in (tmp_path / "a.svg").read_text()
    for name in "b.dot", "c.html":
        assert "read_numbers" in (tmp_path / name).read_text()


def test_a_bad_line_is_reported_once(tmp_path):
    path = tmp_path / "bad.xyz"
    path.write_text("\n".join([*LINES, "1 2 three"]))
    result = run(["-m", "mrgraph", "octree", path, *OPTIONS], ranks=3, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    (message,) = result.stderr.splitlines()
    assert message.startswith(f"mrgraph: error: {path}, line 201: 'three' is not a number")


def test_example(files):
    out = run([ROOT / "examples/octree.py", files / "points.xyz", 0.07], ranks=2).stdout
    low = np.min(POINTS, axis=0)
    cube = low.tolist(), (low + np.ptp(POINTS, axis=0).max()).tolist()
    cell = plain_octree(POINTS, cube, density=0.07)["cells"][0]
    inside = [point for point in POINTS if key_of(point, *cube, len(cell["key"])) == cell["key"]]
    assert f"cell {cell['key']} holds {cell['count']} points" in out
    assert "centre: {:.4f} {:.4f} {:.4f}".format(*np.mean(inside, axis=0)) in out


def test_demo(tmp_path):
    out = run([ROOT / "examples/demo.py", tmp_path], ranks=2).stdout
    energies = re.search(r"Mean energy there: (\S+); of all: (\S+)", out).groups()
    assert list(map(float, energies)) == pytest.approx([-9, -6.15], abs=0.15)
    assert "read_poses" in next(tmp_path.glob("plan.*")).read_text()


def test_generated_poses_hold_their_cluster(tmp_path):
    run([ROOT / "benchmarks/generate.py", "poses", tmp_path / "a.pdbqt", "--count", 2000])
    found = answer(tmp_path / "a.pdbqt", "--density", 0.01, "--members", tmp_path / "members")
    energies = [float(row["energy"]) for row in read_members(tmp_path / "members")]
    assert found["points"] + found["skipped"] == 2000 and np.mean(energies) < -8.5
