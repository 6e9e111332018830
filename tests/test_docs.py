"""The manual: its code runs, its links lead somewhere, and its reference is complete."""

import re

import pytest

import mrgraph as mr
from harness import ROOT, run_script

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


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


def test_links_lead_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
            slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert anchor in slugs, (page.name, file, anchor)


def test_the_reference_has_every_public_name():
    listed = set(re.findall(r"`(\w+)", (ROOT / "docs" / "api.md").read_text()))
    methods = {name for kind in (mr.Bag, mr.Table) for name in dir(kind) if name[0] != "_"}
    assert not {*mr.__all__, *methods} - listed
