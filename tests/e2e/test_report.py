"""The report that the octree command writes."""

import re

from harness import run


def test_the_command_reports_every_round_of_its_search(tmp_path):
    (tmp_path / "a.xyz").write_text("".join(f"{n % 9} {n % 5} {n % 3}\n" for n in range(500)))
    words = ["octree", tmp_path / "a.xyz", "--min-count", 9, "--report", tmp_path / "run.html"]
    run(["-m", "mrgraph", *words], ranks=2)
    page = (tmp_path / "run.html").read_text()
    assert page.count("persist at ") >= 4 and "read_numbers a.xyz" in page
    assert re.search(r"combine ratio [\d.]+ : 1", page)
