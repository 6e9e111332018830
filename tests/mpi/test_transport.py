"""Tests the transport on its own: frames, rounds, failures and mismatched calls."""

import contextlib
import random
import time
from unittest import mock

import numpy as np
import pytest

from harness import on_ranks
from mrgraph.errors import CollectiveError
from mrgraph.runtime.transport.base import PeerFailed
from mrgraph.runtime.transport.connect import connect, simulate_hosts


def open_transport(**options):
    transport = connect(**options)
    transport.open("test", 0)
    return transport


@contextlib.contextmanager
def tiny_limits():
    """Shrinks rounds and MPI messages, so that small payloads span several."""
    with (
        mock.patch("mrgraph.runtime.transport.channel.MIN_ROUND_BYTES", 1),
        mock.patch("mrgraph.runtime.transport.network.MAX_MESSAGE_BYTES", 64),
    ):
        yield


def frames_of(source, size, seed, max_length):
    """Returns the random (destinations, tag, pieces) that `source` sends for this seed."""
    rng = random.Random(f"{source} {seed}")
    others = [rank for rank in range(size) if rank != source]
    return [
        (
            rng.sample(others, rng.randint(1, len(others))),
            rng.randrange(1 << 40),
            [rng.randbytes(rng.choice([0, 1, rng.randrange(max_length)])) for _ in range(tag % 4)],
        )
        for tag in range(rng.choice([0, 3, 9]))
    ]


def check_random_frames(transport, seed, buffer, max_length):
    received = [[] for _ in range(transport.size)]

    def deliver(source, tag, payload):
        assert not payload.readonly
        assert not payload or np.frombuffer(payload, np.uint8).ctypes.data % 8 == 0
        received[source].append((tag, payload))

    channel = transport.channel(buffer, seed, deliver)
    for ranks, tag, pieces in frames_of(transport.rank, transport.size, seed, max_length):
        channel.send(ranks, tag, [memoryview(piece) for piece in pieces])
        channel.poll()
    channel.drain()
    for source, frames in enumerate(received):
        sent = frames_of(source, transport.size, seed, max_length)
        assert frames == [(tag, b"".join(p)) for to, tag, p in sent if transport.rank in to]
    return channel


@on_ranks(2, 3, 5)
def test_frames_arrive_whole_and_in_order():
    transport = open_transport()
    with tiny_limits():
        check_random_frames(transport, 0, 1 if transport.size == 2 else 23, 8)
        for seed in range(1, 4):
            check_random_frames(transport, seed, 200, 150)
    check_random_frames(transport, 4, 1, 30_000)
    check_random_frames(transport, 5, 8 << 30, 300_000)


@on_ranks(2, 3)
def test_payloads_larger_than_one_message():
    transport = open_transport()
    payloads = [random.Random(rank).randbytes(150 * rank) for rank in range(transport.size)]
    with tiny_limits():
        assert transport.allgather(payloads[transport.rank]) == payloads
        for root, payload in enumerate(payloads):
            assert transport.broadcast(payloads[transport.rank], root) == payload


@on_ranks(5)
def test_a_rank_receives_at_most_its_buffer_in_a_round():
    transport, rounds = open_transport(), []
    channel = transport.channel(1 << 16, 0, lambda *_: rounds.append(channel.rounds))
    for _ in range(64 if transport.rank else 0):
        channel.send([0], 0, [memoryview(bytes(4096 - 16))])
    channel.drain()
    if transport.rank == 0:
        assert len(rounds) == 4 * 64
        assert max(map(rounds.count, rounds)) <= 16


@on_ranks(3)
def test_queued_frames_keep_to_their_share_of_the_buffer():
    transport, arrived, frame = open_transport(), [], memoryview(bytes(1 << 18))
    channel = transport.channel(1 << 23, 0, lambda source, *_: arrived.append(source))
    time.sleep(0 if transport.rank else 0.3)
    for _ in range(24 if transport.rank else 0):
        channel.send([0], 0, [frame], 1 / 4)
        assert channel._outbox.total < 1 << 21
    channel.drain()
    assert sorted(arrived) == ([] if transport.rank else [1] * 24 + [2] * 24)


@on_ranks(2, 3)
def test_all_ranks_reach_the_verdict_wherever_some_fail():
    transport = open_transport()
    others = [rank for rank in range(transport.size) if rank != transport.rank]

    def run(countdown):
        """Runs two supersteps, and fails at the given tick. A countdown of 0 never fails."""

        def tick(*_):
            nonlocal countdown
            countdown -= 1
            if countdown == 0:
                raise ZeroDivisionError

        try:
            tick()
            transport.broadcast(b"plan")
            for superstep in range(2):
                channel = transport.channel(40, superstep, tick)
                for _ in range(3):
                    channel.send(others, 0, [memoryview(b"12345678")])
                channel.drain()
                tick()
        except PeerFailed:
            pass
        except ZeroDivisionError:
            transport.fail()
            return b"failed"
        return b""

    ticks = 3 + 6 * len(others)
    for first in range(1, ticks + 1):
        for second in (0, first, ticks):
            transport.open("run", first)
            verdict = transport.allgather(run({0: second, 1: first}.get(transport.rank, 0)))
            assert b"failed" in verdict[:2]
            assert verdict[1] or second


@on_ranks(2, 3)
def test_different_calls_raise_on_every_rank():
    transport, other = open_transport(), open_transport()
    is_rank_1 = transport.rank == 1
    with pytest.raises(CollectiveError, match="rank 0 reached compute while rank 1 reached take"):
        transport.open("take" if is_rank_1 else "compute", 0)
    with pytest.raises(CollectiveError, match="both reached compute"):
        transport.open("compute", is_rank_1)
    with pytest.raises(CollectiveError, match="contexts"):
        (other if is_rank_1 else transport).open("compute", 0)
    with pytest.raises(CollectiveError, match="both reached a superstep"):
        transport.channel(1, is_rank_1, print).drain()
    assert transport.allgather(b"usable") == [b"usable"] * transport.size


@on_ranks(3)
def test_contexts_leak_no_communicators():
    from mpi4py import MPI

    from mrgraph.runtime.transport import groups

    rank = MPI.COMM_WORLD.rank
    counts = set()
    for _ in range(3):
        for comm in (MPI.COMM_WORLD.Dup(), MPI.COMM_WORLD.Split(rank % 2, -rank)):
            transport, position = connect(comm), (comm.rank, comm.size)
            comm.Free()
            transport.open("test", 0)
            assert (transport.rank, transport.size) == position
            assert len(transport.allgather(b"x")) == transport.size
            transport.close()
        counts.add(len(groups._groups))
    assert len(counts) == 1


@pytest.mark.parametrize("hosts", [[0, 0, 0, 1, 1], [0, 1, 0, 2, 1], [0, 1, 1, 1, 1]], ids=str)
@on_ranks(5)
def test_a_two_level_exchange_delivers_the_same_frames(hosts):
    with simulate_hosts(hosts):
        for seed in range(4):
            check_random_frames(open_transport(), seed, buffer=200, max_length=3000)
        with tiny_limits():
            check_random_frames(open_transport(), 9, buffer=50, max_length=100)


@on_ranks(5)
def test_a_two_level_exchange_sends_fewer_messages_between_hosts():
    def shuffle():
        transport, received = open_transport(), []
        channel = transport.channel(1 << 20, 0, lambda *frame: received.append(bytes(frame[2])))
        for to in set(range(5)) - {transport.rank}:
            channel.send([to], 0, [memoryview(bytes([transport.rank, to]))])
        channel.drain()
        return sorted(received), sum(
            b"".join(transport.allgather(bytes([channel.messages_between_hosts])))
        )

    with simulate_hosts([0, 0, 0, 1, 1]):
        frames, messages = shuffle()
    flat = mock.patch("mrgraph.runtime.transport.group.has_two_levels", return_value=False)
    with flat, simulate_hosts([0, 0, 0, 1, 1]):
        assert shuffle() == (frames, 2 * 3 * 2)
    assert messages == 5
