"""Which rank of a host passes on that host's data for a destination."""

from collections.abc import Sequence


def has_two_levels(hosts: Sequence[int]) -> bool:
    """Whether the ranks span hosts, and some share one."""
    return 1 < len(set(hosts)) < len(hosts)


def relay_for(destination: int, members: Sequence[int]) -> int:
    """Among the ranks of a host other than the destination's."""
    return members[destination % len(members)]


def relays_of_host(hosts: Sequence[int], rank: int) -> list[int]:
    """For each destination, its relay on `rank`'s host. A rank of that host is its own."""
    here = hosts[rank]
    members = [member for member, host in enumerate(hosts) if host == here]
    return [to if host == here else relay_for(to, members) for to, host in enumerate(hosts)]
