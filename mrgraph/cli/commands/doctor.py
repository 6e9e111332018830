"""Report the MPI library, the launcher, the hosts and Graphviz, and try an exchange.

Run it as you run jobs. With no launcher and no -n, it tries two ranks on this host.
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

_PATIENCE_SECONDS = 60
_ROWS_A_RANK = 1 << 18
_HOSTS_SHOWN = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(args: argparse.Namespace) -> int:
    launch = launcher.current_launch()
    if not (launch and launch.rank):
        _show_installation()
    if launch is None and args.ranks is None:
        return _start_two_ranks()
    with mr.Context(timeout=_PATIENCE_SECONDS, progress=False):
        _examine_ranks(launch)
    return 0


def _show(name: str, finding: str) -> None:
    print(f"{name:10}{finding}", flush=True)


def _show_installation() -> None:
    _show("mrgraph", f"{mr.__version__}, on Python {platform.python_version()} ({sys.executable})")
    if importlib.util.find_spec("pygraphviz"):
        without_dot = "not found; pygraphviz draws in its place"
    else:
        without_dot = "not found; for pictures, install Graphviz or 'mrgraph[draw]'"
    _show("dot", shutil.which("dot") or without_dot)


def _start_two_ranks() -> int:
    script = f"import {__name__} as doctor; doctor.{_as_started_rank.__name__}()"
    command, environment = python_on_ranks(2, ["-P", "-c", script])
    _show("mpiexec", command[0])
    with subprocess.Popen(command, env=environment) as process:
        try:
            return process.wait(_PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            process.terminate()
            raise mr.MrgraphError(f"two ranks did not answer in {_PATIENCE_SECONDS} s") from None


def _as_started_rank() -> None:
    _examine_ranks(launcher.current_launch())


def _examine_ranks(launch: launcher.Launch | None) -> None:
    """Collective."""
    show = _show if mr.rank() == 0 else lambda name, finding: None
    if launch:
        from mrgraph.runtime.transport.groups import library  # Importing it starts MPI.

        show("MPI", library())
    show("launcher", f"{launch.launcher if launch else 'none'}, {counted(mr.size(), 'rank')}")
    hosts = Counter(mr.from_local([platform.node()]).compute())
    listed = ", ".join(f"{name} ({ranks})" for name, ranks in hosts.most_common(_HOSTS_SHOWN))
    show("hosts", f"{len(hosts)}: {listed}{', ...' * (len(hosts) > _HOSTS_SHOWN)}")
    budget = current_engine().budget
    spill_dir = budget.spill_dir or tempfile.gettempdir()
    show("memory", f"{size(budget.memory)} a rank; past that, data spills to {spill_dir}")
    show("exchange", _try_exchange())


def _try_exchange() -> str:
    """Collective. Every rank sends to every rank."""
    import numpy as np

    rows = _ROWS_A_RANK * mr.size()
    own = mr.from_local_table({"n": np.arange(mr.rank(), rows, mr.size())})
    found = own.repartition("n").aggregate(rows=mr.count(), total=mr.sum("n")).compute()
    if found != {"rows": rows, "total": rows * (rows - 1) // 2}:
        raise mr.MrgraphError(f"the exchange lost or changed data: of {rows} rows, it gave {found}")
    run = mr.last_run()
    return f"ok: {size(run.bytes_sent)} in {duration(run.seconds)}"
