"""How much memory this host gives its ranks."""

import functools
import os
from pathlib import Path

# The rest is for the interpreter, the page cache and the user's own data.
_SHARE = 0.6


@functools.cache
def default_memory(ranks_on_host: int) -> int:
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return int(min([physical, *cgroup_limits()]) * _SHARE / ranks_on_host)


def cgroup_limits(root: Path = Path("/")) -> list[int]:
    """The limits of this process's control group and those above it, in either cgroup version."""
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
