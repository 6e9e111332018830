"""How often progress is shown, and when it is not."""

import functools
import threading

import pytest

import mrgraph as mr
from mrgraph.report import progress
from mrgraph.runtime.execution.position import Position


@pytest.fixture
def display(monkeypatch):
    """The display of a finished run, which has not been closed."""
    displays = []
    monkeypatch.setattr(progress._Display, "close", lambda display: displays.append(display))
    with mr.Context():
        mr.from_sequence([1]).compute()
    (display,) = displays
    return display


def test_progress_lines_become_less_frequent(display, capsys):
    for _ in range(3600):
        display._start -= 1
        display.update()
    assert 5 <= len(capsys.readouterr().err.splitlines()) <= 12


def test_quick_runs_show_nothing_and_off_starts_no_thread(capsys):
    before = set(threading.enumerate())
    with mr.Context(progress=False):
        mr.from_sequence([1]).compute()
        assert set(threading.enumerate()) <= before
    with mr.Context():
        mr.from_sequence([1]).compute()
    assert capsys.readouterr() == ("", "")


def test_the_rate_and_the_time_left_follow_the_recent_work(display, capsys):
    # 800 cheap records end at once, and the other 200 take a second each.
    for seconds in range(1, 161):
        done = 800 + seconds
        display._position = functools.partial(Position, 0, seconds, done, done / 1000)
        display._start -= 1
        display.update()
    last_line = capsys.readouterr().err.splitlines()[-1]
    assert "960 records done (about 96%), 1.0 records/s, about 40 s left" in last_line


def test_a_superstep_that_has_only_spilled_so_far_says_so(display, capsys):
    display._position = functools.partial(Position, 0, 30.0, 0, None, 3 << 30)
    display._start -= 30
    display.update()
    assert "superstep 1/1, 3 GB spilled so far, after" in capsys.readouterr().err
