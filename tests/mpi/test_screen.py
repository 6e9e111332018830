"""Tests a whole screen on several ranks, against a plain reference."""

import gzip
import random

import numpy as np
import pyarrow.parquet as pq
import pytest
from scanning import write
from screens import (
    FORMATS,
    assert_poses_equal,
    command,
    ligand,
    plain_screen,
    read_csv,
    text_of,
    tuples,
    write_tar,
)

import mrgraph as mr
from harness import on_ranks
from mrgraph.apps.screen import screen
from mrgraph.runtime.io.sources.pose_reader import SMALL_FILE_BYTES


def padded(text):
    """Makes an SDF file too large to be read in one batch."""
    item = f">  <notes>\n{'x' * (SMALL_FILE_BYTES // text.count('$$$$'))}\n\n"
    return text.replace("$$$$", f"{item}$$$$")


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    """Returns an untidy folder, and the poses of each good file in it."""
    folder, files = tmp_path_factory.mktemp("campaign"), {}

    def add(name, poses, edit=str):
        text = edit(text_of(name.split(".")[1], poses)).encode()
        files[write(folder, name, gzip.compress(text) if ".gz" in name else text)] = poses

    def mixed(*names):
        poses = [pose for name in names for pose in ligand(name, 12)]
        return random.Random(0).sample(poses, len(poses))

    for number, format in enumerate(FORMATS * 2):
        add(f"run{number % 2}/{number}.{format}{'.gz' * (number > 4)}", ligand(f"L{number % 7}", 9))
    add("several.sdf", mixed("L1", "M", "N"))
    add("unscored.pdbqt", [pose._replace(energy=None) for pose in ligand("A", 3)])
    add("partly.mol2", [p._replace(energy=None) if p.energy < -6 else p for p in ligand("P", 8)])
    add("large.sdf", mixed("L2", "Q", "R"), padded)
    add("large.sdf.gz", mixed("Q", "S"), padded)
    members = {f"in/{n}.pdbqt": ligand(f"T{n}", 4) for n in range(5)}
    texts = {name: text_of("pdbqt", poses) for name, poses in members.items()}
    write_tar(folder / "more.tar", texts | {"in/maps": "0" * SMALL_FILE_BYTES})
    files |= {folder / "more.tar" / name: poses for name, poses in members.items()}

    broken = padded(text_of("sdf", mixed("L3", "U"))).split("M  END\n")
    write(folder, "bad/large.sdf", "M  END\n".join([*broken[:9], "", *broken[9:]])[:-9])
    write(folder, "bad/cut.pdbqt", text_of("pdbqt", ligand("L3", 3))[:-9])
    write(folder, "bad/two.sdf", text_of("sdf", ligand("V", 2) + ligand("V", 1, atoms=7)))
    return folder, files


@on_ranks(1, 2, 3)
@pytest.mark.parametrize("pool", [None, "name"])
def test_a_screen_matches_the_reference(campaign, pool):
    folder, files = campaign
    with mr.Context(buffer="8KB", block="5KB", memory="2MB"):
        ligands, poses, skipped = mr.compute(*screen(folder, pool=pool, tolerance=1.5))
    expected_ligands, expected_poses = plain_screen(files, pool, 1.5)
    assert tuples(ligands) == expected_ligands
    assert_poses_equal(poses, expected_poses)
    cut, large, two = skipped["reason"].to_pylist()
    assert "no ENDMDL" in cut and "no '$$$$' came before" in large
    assert "the ligand V is left out, because its poses do not have the same atoms" in two


@on_ranks(3)
def test_pooling_all_poses_makes_one_ligand(campaign):
    folder, files = campaign
    chosen = {path: poses for path, poses in files.items() if poses[0].name == "L0"}
    ligands, poses, _ = mr.compute(*screen(list(chosen), pool="all"))
    assert len(chosen) == 2 and tuples(ligands) == plain_screen(chosen, "all")[0]
    assert_poses_equal(poses, plain_screen(chosen, "all")[1])
    ligands, poses, skipped = mr.compute(*screen(folder / "run0", pool="all"))
    assert (len(ligands), len(poses), len(skipped)) == (0, 0, 5)


@on_ranks(3)
def test_small_files_are_clustered_where_they_are_read(campaign):
    result = screen(campaign[0] / "run*")
    assert result.poses.aggregate(rmsd=mr.max("rmsd")).compute()["rmsd"] < 2
    rows_sent = [sum(rows_in) for rows_in, _ in mr.last_run().rows_by_rank("Exchange")]
    assert max(rows_sent) < 20


@on_ranks(3)
def test_a_strict_screen_raises(campaign):
    for name, message in ("cut.pdbqt", "cut.pdbqt: line"), ("two.sdf", "two.sdf: the ligand V"):
        for table in screen(campaign[0] / "bad" / name, strict=True):
            with pytest.raises(mr.InputError, match=message):
                table.count().compute()


@pytest.fixture(scope="module", params=["--top=30", "--method=octree --shifts=3 --pool=name"])
def output_of_one_rank(request, campaign, tmp_path_factory):
    out = tmp_path_factory.mktemp("one") / "out"
    assert command(campaign[0], "-o", out, *request.param.split())[0] == 0
    return out, request.param.split()


@on_ranks(2, 3)
def test_the_output_is_the_same_on_any_number_of_ranks(campaign, output_of_one_rank, tmp_path):
    expected, options = output_of_one_rank
    out = tmp_path / "out"
    assert command(campaign[0], "-o", out, *options)[0] == 0
    assert pq.read_table(out / "poses").equals(pq.read_table(expected / "poses"))

    def contents(folder):
        files = (p for p in folder.rglob("*") if p.is_file() and p.suffix != ".parquet")
        return {path.relative_to(folder): path.read_bytes() for path in files}

    assert contents(out) == contents(expected)


@on_ranks(2)
@pytest.mark.parametrize("pool", [[], ["--pool", "name"]])
def test_best_has_the_leaders_of_each_ligand(campaign, tmp_path, pool):
    folder, files = campaign
    out = tmp_path / "out"
    assert command(folder, "-o", out, *pool)[0] == 0
    ligands, poses = plain_screen(files, *pool[1:])
    names = [row["ligand"] for row in read_csv(out / "ligands.csv")]
    assert names == [row[0] for row in ligands]
    by_path = {str(path): poses for path, poses in files.items()}
    for rank, (name, file, *_) in enumerate(ligands, 1):
        own = [row for row in poses if row[0] == name and (pool or row[1] == file)]
        own.sort(key=lambda row: (row[3] is None, row[3] or 0, *row[1:3]))
        leaders = {row[4]: by_path[row[1]][row[2]].atoms.tolist() for row in reversed(own)}
        written = mr.read_poses(out / "best" / f"{rank:03}_{name}.*", columns=["coordinates"])
        found = written.compute()["coordinates"].to_pylist()
        expected = [leaders[cluster] for cluster in sorted(leaders)]
        assert sorted(found) == sorted(expected) if pool else found == expected


@on_ranks(1, 3)
def test_a_batched_reduce_gets_whole_groups():
    def totals(batch):
        starts = np.flatnonzero(np.diff(batch["k"], prepend=-1))
        sums = np.add.reduceat(batch["x"], starts)
        return {"k": batch["k"][starts], "x": sums, "groups": np.full(len(starts), len(starts))}

    table = mr.from_table({"k": np.arange(9000) % 1000, "x": np.arange(9000)})
    with mr.Context(memory="1MB", buffer="4KB"):
        result = table.reduce("k", totals, batched=True).sort("k").compute()
    assert result["x"].to_pylist() == [9 * k + 36000 for k in range(1000)]
    assert max(result["groups"].to_pylist()) > 1
