"""Report on the MPI library, the launcher, the hosts and Graphviz, and test an exchange.

Run this command the way you run your jobs. Without a launcher or -n, it starts two ranks on this
host.
"""

import argparse
import importlib.util
import platform
import shutil
import subprocess
import sys
import tempfile
from collections import Counter

import mrgraph as mr
from mrgraph.driver.current import current_engine
from mrgraph.report.units import counted, duration, size
from mrgraph.runtime.launch import launcher
from mrgraph.runtime.launch.mpiexec import python_on_ranks

_TIMEOUT_SECONDS = 60
_ROWS_PER_RANK = 1 << 18
_MAX_HOSTS_LISTED = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(args: argparse.Namespace) -> int:
    """Collective. Prints the report, and returns the exit status."""
    launch = launcher.current_launch()
    if not (launch and launch.rank):
        _print_installation()
    if launch is None and args.ranks is None:
        return _start_two_ranks()
    with mr.Context(timeout=_TIMEOUT_SECONDS, progress=False):
        _check_ranks(launch)
    return 0


def _print_line(name: str, text: str) -> None:
    print(f"{name:10}{text}", flush=True)


def _print_installation() -> None:
    _print_line(
        "mrgraph", f"{mr.__version__}, on Python {platform.python_version()} ({sys.executable})"
    )
    if importlib.util.find_spec("pygraphviz"):
        missing_dot_text = "not found; pygraphviz is used instead"
    else:
        missing_dot_text = "not found; for pictures, install Graphviz or 'mrgraph[draw]'"
    _print_line("dot", shutil.which("dot") or missing_dot_text)


def _start_two_ranks() -> int:
    """Runs the checks on two new ranks, and returns the launcher's exit status."""
    script = f"import {__name__} as doctor; doctor.{_rank_main.__name__}()"
    command, environment = python_on_ranks(2, ["-P", "-c", script])
    _print_line("mpiexec", command[0])
    with subprocess.Popen(command, env=environment) as process:
        try:
            return process.wait(_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            process.terminate()
            raise mr.MrgraphError(f"two ranks did not finish in {_TIMEOUT_SECONDS} s") from None


def _rank_main() -> None:
    """Runs the checks on one of the ranks that `_start_two_ranks` started."""
    _check_ranks(launcher.current_launch())


def _check_ranks(launch: launcher.Launch | None) -> None:
    """Collective. Reports on MPI, the launcher, the hosts, the memory budget and an exchange."""
    print_line = _print_line if mr.rank() == 0 else lambda name, text: None
    if launch:
        from mrgraph.runtime.transport.groups import library  # This import starts MPI.

        print_line("MPI", library())
    print_line("launcher", f"{launch.launcher if launch else 'none'}, {counted(mr.size(), 'rank')}")
    hosts = Counter(mr.from_local([platform.node()]).compute())
    host_list = ", ".join(
        f"{name} ({ranks})" for name, ranks in hosts.most_common(_MAX_HOSTS_LISTED)
    )
    print_line("hosts", f"{len(hosts)}: {host_list}{', ...' * (len(hosts) > _MAX_HOSTS_LISTED)}")
    budget = current_engine().budget
    spill_dir = budget.spill_dir or tempfile.gettempdir()
    print_line("memory", f"{size(budget.memory)} per rank; data beyond that spills to {spill_dir}")
    print_line("exchange", _check_exchange())


def _check_exchange() -> str:
    """Collective. Shuffles rows between all ranks, checks the result, and describes the run."""
    import numpy as np

    rows = _ROWS_PER_RANK * mr.size()
    local_rows = mr.from_local_table({"n": np.arange(mr.rank(), rows, mr.size())})
    result = local_rows.repartition("n").aggregate(rows=mr.count(), total=mr.sum("n")).compute()
    if result != {"rows": rows, "total": rows * (rows - 1) // 2}:
        raise mr.MrgraphError(f"the exchange lost or changed data: {rows} rows gave {result}")
    run = mr.last_run()
    return f"ok: {size(run.bytes_sent)} in {duration(run.seconds)}"
