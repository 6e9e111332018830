"""The octree job in one process: its threshold, its arguments and its messages."""

import math

import pytest
from octree_cases import POINTS, POSES, answer, command, files as files, read_members, table_of
from poses import pose_text

from mrgraph.apps.octree import cluster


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


def test_members_are_replaced_only_when_asked(files, tmp_path):
    words = [files / "points.xyz", "--members", tmp_path / "members", "--min-count"]
    assert answer(*words, 200)["cells"] and len(read_members(tmp_path / "members")) == 200
    assert "exists; pass --overwrite" in command(*words, 201)[2]
    assert not answer(*words, 201, "--overwrite")["cells"]
    assert read_members(tmp_path / "members") == []


def test_skipped_poses_are_counted_and_reported(tmp_path):
    odd = [([(1, 2, 3)], 0), ([(1, 0, 0), (1, 1, 1)], 0), ([(0, 0, 0), (0.01, 1, 1)], 0)]
    (tmp_path / "a.pdb").write_text(pose_text("poses.pdb", POSES[::3] + odd))
    status, out, err = command(tmp_path / "a.pdb", "--density", 1)
    assert status == 0 and "poses: 20 (3 skipped)" in out
    assert "2 of 23 poses: a slope is not defined" in err
    assert "1 of 23 poses: a slope is outside [-10, 10]" in err


def test_poses_and_points_do_not_mix(files):
    assert "cannot be clustered together" in command(files, "--min-count", 1)[2]
