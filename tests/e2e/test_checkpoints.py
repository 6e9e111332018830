"""Tests damaged checkpoints, and checkpoints of local classes that another process reads."""

import os
import shutil

import pytest
from checkpoint_cases import VERSION_1, refusal

from harness import run_script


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


def test_a_class_that_the_reader_lacks_can_be_read_any_number_of_times(tmp_path):
    writer = """
        import typing, mrgraph as mr
        def main():
            class Site(typing.NamedTuple):
                x: int
            mr.from_sequence([Site(1), Site(2)]).checkpoint("sites")
        main()
    """
    reader = """
        import gc, mrgraph as mr
        gc.disable()
        reads = [mr.read_checkpoint("sites").compute() for _ in range(4)]
        assert [[site.x for site in sites] for sites in reads] == [[1, 2]] * 4
    """
    run_script(writer.replace("mr.from_seq", "with mr.Context(ranks=2): mr.from_seq"), cwd=tmp_path)
    run_script(reader, cwd=tmp_path)


def test_keys_of_a_local_class_match_those_in_a_checkpoint_on_started_ranks(tmp_path):
    script = """
        import dataclasses, os, mrgraph as mr
        def main():
            @dataclasses.dataclass(frozen=True)
            class Site:
                x: int
            pairs = [(Site(n), n) for n in range(8)]
            with mr.Context(ranks=2):
                if not os.path.exists("sites"):
                    mr.from_sequence(pairs).checkpoint("sites")
                stored = mr.read_checkpoint("sites").persist()
                assert stored.merge(mr.from_sequence(pairs)).count().compute() == 8
        main()
    """
    for _ in "writing", "reading":
        run_script(script, cwd=tmp_path)
