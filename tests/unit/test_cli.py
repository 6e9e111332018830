"""The command line's early checks and the wording of its advice."""

import pytest

from mrgraph import cli
from mrgraph.cli.messages import describe


def test_an_output_is_checked_before_the_job(tmp_path, capsys):
    with pytest.raises(SystemExit):
        cli.main(["octree", "a.xyz", "--density", "1", "--report", f"{tmp_path}/absent/a.html"])
    assert "there is no folder" in capsys.readouterr().err


def test_advice_names_options_and_leaves_the_users_text():
    error = ValueError("/a/depth=1: the file's 'a depth=3' is odd; pass skip_rows= or depth=';'")
    assert describe(error, {"depth", "skip_rows"}) == (
        "/a/depth=1: the file's 'a depth=3' is odd; pass --skip-rows or --depth ';'"
    )
