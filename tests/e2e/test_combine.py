"""The wordcount command, with a launcher and without."""

from collections import Counter

import pytest

from harness import run


@pytest.mark.parametrize("ranks", [None, 3])
def test_the_wordcount_command(tmp_path, ranks):
    text = 'to be\u00a0or not\r\nto "be", é\tto\n' * 3
    (tmp_path / "a.txt").write_bytes(text.encode("utf-8-sig"))
    counts = sorted(Counter(text.split()).items(), key=lambda pair: (-pair[1], pair[0]))
    lines = [f"{word}\t{count}" for word, count in counts]
    command = ["-m", "mrgraph", "wordcount", tmp_path / "a.txt"]
    assert run(command, ranks).stdout.splitlines() == lines
    top = run([*command, "--top", 2, "--output", tmp_path / "out"], ranks)
    assert top.stdout.splitlines() == lines[:2]
    parts = (tmp_path / "out").glob("part*")
    assert sorted(line for p in parts for line in p.read_text().splitlines()) == sorted(lines)
