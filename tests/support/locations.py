"""Where the examples, the manual's pages and the stored test files are."""

from harness import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = ROOT / "examples"
STORED = ROOT / "tests" / "data"
