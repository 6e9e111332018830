"""Which files a folder or a glob stands for."""

import os

import pytest
from scanning import write

import mrgraph as mr
from mrgraph.api.readers.common import checked_paths
from mrgraph.runtime.io.sources.paths import expand_paths


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *paths: " ".join(map(os.path.relpath, expand_paths(checked_paths(paths))))


def test_globs_pass_over_hidden_folders_unless_they_name_them(tmp_path, files):
    for name in ["a/b/c.t", "a/_tmp/0/d.t", "a/.cache/e.t", "a/_day=1/f.t", "a/g.t", "a/_SUCCESS"]:
        write(tmp_path, name, "")
    for path in "a", "a/*", "a/**", "a/**/*", "a/**/*.t", "**/**/*.t":
        assert files(path) == "a/_day=1/f.t a/b/c.t a/g.t", path
    assert files("a/*/*.t") == files("a/*/") == "a/_day=1/f.t a/b/c.t"
    for path in "a/_tmp", "a/_tmp/**/*.t", "**/_tmp/*/*", "a/_t*/**":
        assert files(path) == "a/_tmp/0/d.t", path
    assert files("a/.*/*") == files("**/.cache/e.t") == "a/.cache/e.t"
    with pytest.raises(FileNotFoundError):
        files("a/*/0/*.t")


def test_links_to_folders_give_each_file_once(tmp_path, files):
    for name in "data/run2/a.t", "other/b.t", "beside.t":
        write(tmp_path, name, "")
    links = {
        "data/latest": "run2",
        "data/run2/loop": "..",
        "data/run2/up": "../..",
        "data/x": "../other",
        "data/y": "../other",
        "other/back": "../data",
    }
    for link, target in links.items():
        os.symlink(target, link)
    for path in "data", "data/**", "data/**/*.t", "data/*/*.t":
        assert files(path) == "data/run2/a.t data/x/b.t", path
    assert files("data/latest/*.t") == "data/latest/a.t"
    assert files("beside.t", "beside.t") == "beside.t beside.t"
    assert files("data/x/../beside.t") == files("data/x/../b*.t") == "beside.t"
    assert checked_paths("data/x/../") == checked_paths("data/x/..") == (str(tmp_path),)


def test_a_pipe_in_a_folder_is_refused(tmp_path, files):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(mr.InputError, match="pipe is not a regular file"):
        files(".")
