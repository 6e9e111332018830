"""The checkpoint format, and the refusal of damaged or newer files."""

import json
import os
import shutil

import numpy as np
import pyarrow as pa
import pytest
from checkpoint_cases import VERSION_1, refusal

import mrgraph as mr
from mrgraph.runtime.io import checkpoint_format


def test_a_table_part_is_an_arrow_stream(tmp_path):
    with mr.Context(memory="64KB"):
        mr.from_table({"n": np.arange(5000)}).checkpoint(tmp_path / "t")
    stored = pa.ipc.open_stream(tmp_path / "t/part-00000.arrows").read_all()
    assert stored["n"].num_chunks > 1
    assert stored["n"].to_pylist() == list(range(5000))


@pytest.mark.parametrize("name", ["part-00001.arrows", "_checkpoint.json"])
def test_damage_anywhere_is_refused(tmp_path, name):
    folder = shutil.copytree(VERSION_1 / "records", tmp_path / "copy")
    intact = (folder / name).read_bytes()
    for place in range(0, len(intact) - 1, 3):
        flipped = intact[:place] + bytes([intact[place] ^ 0x41]) + intact[place + 1 :]
        for damaged in flipped, intact[:place]:
            (folder / name).write_bytes(damaged)
            assert f"damaged: {name}" in refusal(folder)
    os.remove(folder / name)
    assert name in refusal(folder)


def test_a_newer_version_is_refused(tmp_path):
    manifest = {"format": "mrgraph checkpoint", "version": checkpoint_format.VERSION + 1}
    (tmp_path / "_checkpoint.json").write_text(json.dumps(manifest))
    assert "upgrade mrgraph" in refusal(tmp_path)
    with pytest.raises(FileNotFoundError):
        mr.read_checkpoint(tmp_path / "absent")
