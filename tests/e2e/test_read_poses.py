"""Slow tests that read every pose format with various rank counts and block sizes."""

import numpy as np
import pytest
from poses import WRITERS, make_poses, pose_text, slopes, ways
from scanning import scanned, write

import mrgraph as mr


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("ending", ["\n", "\r\n"], ids=["LF", "BOM and CRLF"])
def test_every_format_reads_the_same_however_it_is_split(tmp_path, name, ending):
    poses = make_poses(3, atoms=3)
    text = pose_text(name, poses).replace("\n", ending)
    path = write(tmp_path, name, text if ending == "\n" else "\ufeff" + text.rstrip())
    expected = [(*slopes(atoms), energy, n) for n, (atoms, energy) in enumerate(poses)]
    table = mr.read_poses(path, include_position=True)
    whole = scanned(table)
    np.testing.assert_allclose(whole, expected, rtol=1e-12)
    for way in ways(len(text)):
        assert scanned(table, *way) == whole, way
