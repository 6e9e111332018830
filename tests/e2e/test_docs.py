"""The code in the manual runs."""

import re

import pytest
from locations import PAGES

from harness import ROOT, run_script


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if code_of(page)], ids=lambda page: page.name
)
def test_the_code_of_a_page_runs(page, tmp_path):
    assert not run_script(code_of(page), cwd=tmp_path).stderr


def test_the_tutorial_runs_under_mpiexec(tmp_path):
    printed = run_script(code_of(ROOT / "docs" / "tutorial.md"), 3, cwd=tmp_path).stdout
    assert printed.count("('the', 3)") == 1
    assert {path.name for path in tmp_path.iterdir()} == {"poses", "plan.svg", "run.html"}
