"""A thread that answers other ranks while this one is in a long call of a user's function."""

import threading
import time
from collections.abc import Callable

INTERVAL_SECONDS = 0.02


class Poller:
    """Calls a function at intervals. Quick consecutive runs reuse one thread."""

    def __init__(self) -> None:
        # This lock is held during each call.
        self._lock = threading.Lock()
        self._poll: Callable[[], None] | None = None
        self._thread: threading.Thread | None = None

    def start(self, poll: Callable[[], None]) -> None:
        with self._lock:
            self._poll = poll
            if not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._loop, daemon=True)
                self._thread.start()

    def stop(self) -> None:
        """Returns once no call is in progress, and none will follow."""
        with self._lock:
            self._poll = None

    def _loop(self) -> None:
        while True:
            time.sleep(INTERVAL_SECONDS)
            with self._lock:
                if self._poll is None:
                    self._thread = None
                    return
                self._poll()
