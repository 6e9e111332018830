"""Small jobs for a queue, and a clock that tests set."""

import pytest

import mrgraph as mr


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def job(name):
    return mr.from_sequence([name])


def names(jobs):
    return "".join(job.result()[0] for job in jobs)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "numbers.txt").write_text("".join(f"{n}\n" for n in range(100)))
    return tmp_path / "numbers.txt"
