"""Makes ranks steal at every chance, delays their messages at random, and injects faults."""

import contextlib
import random
import time
from unittest import mock

import mrgraph as mr
from mrgraph.runtime.execution import poller, work_stealing
from mrgraph.runtime.operators import scan


@contextlib.contextmanager
def eager_stealing(seed, threads=True):
    """Half of all polls do nothing, and a few are late. Without `threads`, no thread answers."""
    # These imports start MPI, which pytest's own process must not do.
    from mrgraph.runtime.transport import channel
    from mrgraph.runtime.transport.group import RankGroup
    from mrgraph.runtime.transport.mailboxes import MpiMailbox

    rng = random.Random(f"{seed} {mr.rank()}")
    advance, receive = RankGroup.advance, MpiMailbox.receive

    def is_delayed():
        if rng.random() < 0.01:
            time.sleep(rng.random() / 500)
        return rng.random() < 0.5

    def late_advance(group):
        return not (group._in_flight and is_delayed()) and advance(group)

    with contextlib.ExitStack() as stack:
        for owner, name, value in [
            (RankGroup, "advance", late_advance),
            (MpiMailbox, "receive", lambda *a: [] if is_delayed() else receive(*a)),
            (channel, "MIN_ROUND_BYTES", 256),
            (channel, "_MIN_POLL_SECONDS", 0.002),
            (channel, "_PATIENCE_SECONDS", 0.0002),
            (channel, "_PATIENCE_SECONDS_FOR_DATA", 0.0004),
            (scan, "MAX_BATCH_SECONDS", 0.001),
            (poller, "INTERVAL_SECONDS", 0.001),
            (work_stealing, "_SECONDS_BETWEEN_POLLS", 0),
            (work_stealing, "_SECONDS_BEFORE_REQUESTS", 0),
            (work_stealing, "_MIN_SECONDS_LEFT", 1e-9),
            (work_stealing, "_MIN_SHARE_LEFT", 0),
            (work_stealing, "_MIN_REPORT_SECONDS", 0.005),
            *([] if threads else [(poller.Poller, "start", lambda *_: None)]),
        ]:
            stack.enter_context(mock.patch.object(owner, name, value))
        yield


def dawdle(rng_seed, count):
    """Returns a function that sleeps for one random stretch of the numbers below `count`."""
    start = random.Random(rng_seed).randrange(count)
    return lambda n: time.sleep(0.001) if 0 <= (n - start) % count < count // 8 else None


def on_all_ranks(values):
    """Collective. Returns the values of all ranks, in rank order."""
    return mr.from_local(list(values)).compute()
