"""Small jobs for the tests of plan pictures and reports, and helpers that parse a report."""

import re
from xml.etree import ElementTree

import mrgraph as mr


def total(key, values):
    return sum(values)


def job():
    return mr.from_sequence(range(99)).filter(bool).map(lambda n: (n % 3, n)).reduce(total)


def sums(count=600):
    return mr.from_sequence(range(count)).map(lambda n: (n % 7, n)).reduce(total)


def page_of(record, folder):
    """Writes a report, asserts that it is self-contained, and returns its body parsed as XML."""
    record.report(folder / "run.html")
    page = (folder / "run.html").read_text(encoding="utf-8")
    assert not re.search(r"<script|<link|<img|\bsrc=|\bhref=|url\(|@import", page)
    return ElementTree.fromstring(page[page.index("<body") : page.index("</html>")])


def text_of(element):
    return " ".join(element.itertext())
