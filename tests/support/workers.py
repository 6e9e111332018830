"""A pytest plugin that divides the tests among the workers of `pytest -n 2 --dist loadgroup`.

Many tests use one core, or wait, so a second worker fills the gaps. A test whose outcome depends
on how the ranks are scheduled is marked `alone`, and then the other workers pause while it runs.
"""

import fcntl
from pathlib import Path

import pytest


def pytest_configure(config):
    config.addinivalue_line("markers", "alone: no other worker runs a test at the same time")
    if hasattr(config, "workerinput"):
        # Each worker's temporary folder lies in one that belongs to the whole run.
        config.pluginmanager.register(_Worker(Path(config.option.basetemp).parent))


def _is_alone(item):
    return item is not None and item.get_closest_marker("alone") is not None


class _Worker:
    def __init__(self, shared_folder):
        self._queue, self._cores = ((shared_folder / name).open("w") for name in ("queue", "cores"))
        self._has_cores = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items):
        """Groups the tests so that ranks are started once, and so are a file's fixtures."""
        for item in items:
            group = "on_ranks" if "ranks_count" in item.fixturenames else item.module.__name__
            item.add_marker(pytest.mark.xdist_group(group))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item, nextitem):
        if not self._has_cores:
            # Without the queue, a worker that shares the cores could take them again and again.
            fcntl.flock(self._queue, fcntl.LOCK_EX)
            fcntl.flock(self._cores, fcntl.LOCK_EX if _is_alone(item) else fcntl.LOCK_SH)
            fcntl.flock(self._queue, fcntl.LOCK_UN)
        try:
            return (yield)
        finally:
            self._has_cores = _is_alone(item) and _is_alone(nextitem)
            if not self._has_cores:
                fcntl.flock(self._cores, fcntl.LOCK_UN)

    def pytest_unconfigure(self):
        self._queue.close()
        self._cores.close()
