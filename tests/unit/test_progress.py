"""How often progress is shown, and when it is not."""

import threading

import mrgraph as mr
from mrgraph.report import progress


def test_progress_lines_become_less_frequent(monkeypatch, capsys):
    displays = []
    monkeypatch.setattr(progress._Display, "close", lambda display: displays.append(display))
    with mr.Context():
        mr.from_sequence([1]).compute()
    (display,) = displays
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
