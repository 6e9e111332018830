"""The octree job on several ranks, against plain Python."""

import json
import math
import random
import warnings

import numpy as np
import pytest
from octree_cases import (
    ANSWER,
    OPTIONS,
    POINTS,
    POSES,
    answer,
    command,
    files as files,
    make_points,
    read_members,
    table_of,
)
from poses import key_of, plain_octree, slopes

import mrgraph as mr
from harness import DATA, needs_data, on_ranks
from mrgraph.apps._one_rank import on_one_rank
from mrgraph.apps.octree import cluster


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


@on_ranks(3)
def test_points_in_hdf5_files_of_any_layout(tmp_path):
    import h5py
    from array_files import write_gadget

    def write(name, layout):
        def write_files():
            (tmp_path / name).mkdir()
            for index, part in enumerate(np.split(np.array(POINTS), [0, 7, 150])):
                with h5py.File(tmp_path / name / f"snap.{index}.hdf5", "w") as file:
                    file.update(layout(part))

        on_one_rank(write_files)
        return tmp_path / name

    gas = write("gas", lambda p: {"Gas/Coordinates": p, "Gas/Velocities": 2 * p, "Time": 1})
    both = write("both", lambda p: {"Gas/Coordinates": 2 * p, "Stars/Coordinates": p})
    apart = write("apart", lambda p: dict(zip(["a/X", "a/Y", "a/Z"], p.T, strict=True)))
    points, sparse, mixed = np.array(POINTS), tmp_path / "sparse", tmp_path / "mixed"
    on_one_rank(lambda: write_gadget(sparse, [([], []), ([], points), ([], [])]))
    on_one_rank(lambda: write_gadget(mixed, [(points[:1], []), ([], points)]))

    def write_netcdf():
        import netCDF4

        with netCDF4.Dataset(tmp_path / "box.nc", "w") as file:
            for name, length in {"x": 2, "y": 2, "z": 2, "point": len(points), "axis": 3}.items():
                file.createDimension(name, length)
            file.createVariable("pos", "f8", ("point", "axis"))[:] = points

    on_one_rank(write_netcdf)
    for folder, *options in [
        [tmp_path / "box.nc"],
        [sparse],
        [mixed, "--dataset", "PartType1"],
        [write("shapeless", lambda p: {"pos": p if len(p) else []})],
        [gas],
        [both, "--dataset", "/Stars/Coordinates"],
        [both, "--dataset", "Stars"],
        [apart, "--dataset", "a"],
        [apart, "--columns", "a/X", "/a/Y", "a/Z"],
        [write("fields", lambda p: {"t": np.rec.fromarrays(p.T[::-1], names="z,y,x")})],
        [
            write("wide", lambda p: {"t": p[:, [0, 0, 1, 2]]}),
            "--dataset",
            "t",
            "--columns",
            2,
            3,
            4,
        ],
    ]:
        assert answer(folder, *OPTIONS, *options) == ANSWER, options
    answer(gas, *OPTIONS, "--members", tmp_path / "members")
    assert len(read_members(tmp_path / "members")) == sum(c["count"] for c in ANSWER["cells"])
    for message, *words in [
        ("'Gas/Coordinates', 'Stars/Coordinates']; name one", both),
        ("several datasets that may be the points", mixed),
        ("no dataset that is clearly the points", apart),
        ("snap.0.hdf5 has no dataset 'Dust'", gas, "--dataset", "Dust"),
        ("needs three or more numbers in each row", apart, "--dataset", "a/X"),
    ]:
        status, _, error = command(*words, *OPTIONS)
        assert status == 1 and message in error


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


@on_ranks(1, 3)
@pytest.mark.parametrize("centre", [(0, 0, 0), (1, 0.37, -2), (-4, 4, 0)])
def test_shifts_find_a_cluster_on_a_boundary_whole(centre):
    rng = np.random.default_rng(0)
    planted = (centre + rng.uniform(-1e-3, 1e-3, (40, 3))).clip(-4, 4)
    points = table_of(np.concatenate([planted, rng.uniform(-4, 4, (300, 3))]).tolist())
    plain, moved = (cluster(points, min_count=40, bounds=(-4, 4), shifts=n) for n in (1, 3))
    (cell,) = moved.cells
    assert plain.level < 3 and "shift" not in plain
    assert moved.level == len(cell.key) > 8 and moved.shift > 0 and moved.points == 340
    assert cell.count == 40 and ((cell.low < planted) & (planted <= cell.high)).all()
    assert np.subtract(cell.high, cell.low) == pytest.approx(8 / 2**moved.level)


@on_ranks(2)
@pytest.mark.parametrize("min_count", [1, 2, 14, 90, 200, 201])
def test_shifts_keep_the_grid_with_the_deepest_and_then_the_fullest_cell(min_count):
    inside, results = [point for point in POINTS if max(map(abs, point)) <= 4], []
    for shift in 0, 0.2, 0.4, 0.6:
        bounds = (-12 + 8 * shift, 4 + 8 * shift) if shift else (-4, 4)
        found = plain_octree(inside, bounds, 9 + bool(shift), min_count=min_count)
        counts = [cell["count"] for cell in found["cells"]]
        results.append((found["level"] - bool(shift), counts[:1], -shift, counts))
    level, _, shift, counts = max(results)
    points = table_of(inside)
    found = cluster(points, min_count=min_count, bounds=(-4, 4), depth=9, shifts=4)
    assert (found.level, found.shift, [cell.count for cell in found.cells]) == (
        level,
        -shift,
        counts,
    )


@on_ranks(3)
def test_shifts_with_members_and_a_checkpoint(files, tmp_path):
    words = files / "points.xyz", *OPTIONS, "--checkpoint", tmp_path / "keys"
    found = answer(*words, "--shifts", 5, "--members", tmp_path / "members")
    assert found["shift"] and answer(*words, "--shifts", 5) == found
    keys = [row["key"] for row in read_members(tmp_path / "members")]
    assert keys == [cell["key"] for cell in found["cells"] for _ in range(cell["count"])]
    assert "a different value of --shifts" in command(*words)[2]
    assert "--depth must be at most 20" in command(*words[:-2], "--shifts", 2, "--depth", 21)[2]
