"""The default memory budget of a rank, derived from the memory that its job may use on the host."""

import functools
import os
import re
import resource
from collections.abc import Mapping
from pathlib import Path

# The fraction of a host's memory that goes to its ranks' budgets. The rest is left for the
# interpreter, the page cache and the user's own data.
_BUDGET_FRACTION = 0.6
_POWERS = {"K": -1, "": 0, "G": 1, "T": 2}


@functools.cache
def default_memory(ranks_on_host: int) -> int:
    """Returns one rank's budget in bytes, for when the `memory` setting is not given."""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limits = [physical, *cgroup_limits(), *slurm_limits(os.environ)]
    return int(min(limits) * _BUDGET_FRACTION / ranks_on_host)


def slurm_limits(env: Mapping[str, str]) -> list[int]:
    """Returns what Slurm has granted on this host, in bytes. Not every site enforces it by cgroup.

    The variables describe the job, and are missing if srun made the allocation itself. Slurm also
    sets the limit on resident memory, which Linux ignores, to the step's grant for the whole host.
    """

    def number(name: str) -> int:
        # A list with a count for each node, such as "8(x2),4", starts with the first node's.
        # A size is in megabytes, unless the user has set it with a unit, as srun allows.
        match = re.match(r"(\d+)([KGT]?)", env.get(name, "").upper())
        return int(int(match[1]) * 1024 ** _POWERS[match[2]]) if match else 0

    cpus = number("SLURM_CPUS_ON_NODE") or number("SLURM_JOB_CPUS_PER_NODE")
    megabytes = (
        number("SLURM_MEM_PER_NODE"),
        number("SLURM_MEM_PER_CPU") * cpus,
        number("SLURM_MEM_PER_GPU") * number("SLURM_GPUS_ON_NODE"),
    )
    limits = [count << 20 for count in megabytes]
    if "SLURM_JOB_ID" in env:
        limits.append(resource.getrlimit(resource.RLIMIT_RSS)[1])
    # A grant of 0 means all the node's memory, and a resource limit of -1 means none is set.
    return [limit for limit in limits if limit > 0]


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
