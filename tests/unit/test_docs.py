"""Tests that the manual's links resolve and that its API reference is complete."""

import re

from locations import PAGES

import mrgraph as mr
from harness import ROOT


def test_links_resolve():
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
