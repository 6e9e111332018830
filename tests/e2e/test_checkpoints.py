"""The slow check of checkpoints: damage anywhere is refused."""

import os
import shutil

import pytest
from checkpoint_cases import VERSION_1, refusal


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
