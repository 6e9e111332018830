"""The default memory budget of a rank, derived from the host's memory and cgroup limits."""

import functools
import os
from pathlib import Path

# The fraction of a host's memory that goes to its ranks' budgets. The rest is left for the
# interpreter, the page cache and the user's own data.
_BUDGET_FRACTION = 0.6


@functools.cache
def default_memory(ranks_on_host: int) -> int:
    """Returns one rank's budget in bytes, for when the `memory` setting is not given."""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return int(min([physical, *cgroup_limits()]) * _BUDGET_FRACTION / ranks_on_host)


def cgroup_limits(root: Path = Path("/")) -> list[int]:
    """Returns the memory limits of this process's cgroup and its ancestors, in cgroup v1 or v2."""
    membership = root / "proc/self/cgroup"
    limits = []
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        path = Path(group.lstrip("/"))
        for folder in (path, *path.parents):
            file = root / "sys/fs/cgroup" / mount / folder / name
            if os.access(file, os.R_OK) and (text := file.read_text().strip()).isdigit():
                limits.append(int(text))
    return limits
