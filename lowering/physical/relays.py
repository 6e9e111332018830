"""Chooses the relay ranks for communication in two levels: within hosts, then between hosts.

A *relay* is the rank that collects all of its host's data for one destination rank on another host,
and sends it on. `hosts` always lists the host number of each rank.
"""

from collections.abc import Sequence


def has_two_levels(hosts: Sequence[int]) -> bool:
    """Returns whether there are several hosts, and at least one of them has several ranks."""
    return 1 < len(set(hosts)) < len(hosts)


def relay_for(destination: int, members: Sequence[int]) -> int:
    """Returns the relay for `destination` among `members`, the ranks of another host."""
    return members[destination % len(members)]


def relays_of_host(hosts: Sequence[int], rank: int) -> list[int]:
    """Returns the relay on `rank`'s host for each destination rank.

    A destination on the same host is its own relay.
    """
    own_host = hosts[rank]
    members = [member for member, host in enumerate(hosts) if host == own_host]
    return [to if host == own_host else relay_for(to, members) for to, host in enumerate(hosts)]
