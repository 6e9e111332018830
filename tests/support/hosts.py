"""Runs a command under mpiexec on pretended hosts of this machine, which talk over TCP.

    python tests/support/hosts.py 2,1,2 mrgraph doctor

The first argument gives the number of ranks on each host. A host has its own name, network
interface, /dev/shm and temporary folder, and shares all other files. Everything lies in private
Linux namespaces with no route out, and ends with the command. This needs util-linux, iproute2, and
a system that allows user namespaces.
"""

import functools
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

MPIEXEC = Path(sys.executable).with_name("mpiexec")
# Debian keeps `ip` outside an ordinary user's PATH.
_PATH = os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/sbin"])
# The kernel kills every process of a PID namespace when its first one ends.
_ISOLATED = [
    *("unshare", "--user", "--map-root-user", "--net", "--uts", "--mount"),
    *("--pid", "--fork", "--kill-child", "--mount-proc"),
]
_SUBNET = "192.0.2"
# mpiexec runs this in place of ssh, once for each host, with options, a name and a command line.
_REMOTE_SHELL = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
host=$1
shift
exec ip netns exec "$host" unshare --uts --ipc sh -ec "
    hostname $host
    mount -t tmpfs shm /dev/shm
    mount --bind $TMPDIR/$host $TMPDIR
    $*"
"""


def launcher(layout):
    """Returns the start of a command line that runs `layout[n]` ranks on host n."""
    return [sys.executable, __file__, ",".join(map(str, layout))]


@functools.cache
def why_unavailable():
    """Returns the reason why this system cannot pretend to be several hosts, or else ""."""
    steps = (
        "mount -t tmpfs run /run; mount -t sysfs sys /sys; mount --bind /etc/hosts /etc/hosts;"
        " ip link add type bridge; ip link add type veth; ip netns add a; ip netns exec a true"
    )
    command = shlex.join(["setpriv", *_ISOLATED, "sh", "-ec", steps])
    trial = subprocess.run(command, shell=True, env={"PATH": _PATH}, capture_output=True, text=True)
    return f"no pretended hosts: {trial.stderr.strip()}" if trial.returncode else ""


def _network_commands(names):
    """Yields shell commands that connect each host to a bridge, at which mpiexec listens."""
    yield "mount -t tmpfs run /run; hostname login; ip link set lo up"
    yield f"ip link add lan up type bridge; ip address add {_SUBNET}.254/24 dev lan"
    yield f"printf '127.0.0.1 localhost\\n{_SUBNET}.254 login\\n' > /run/names"
    for number, name in enumerate(names, 1):
        yield f"ip netns add {name}; ip -n {name} link set lo up; mkdir $TMPDIR/{name}"
        yield f"ip link add {name} master lan up type veth peer name eth0 netns {name}"
        yield f"ip -n {name} address add {_SUBNET}.{number}/24 dev eth0"
        yield f"ip -n {name} link set eth0 up; echo {_SUBNET}.{number} {name} >> /run/names"
    yield "mount --bind /run/names /etc/hosts; mount -t sysfs sys /sys"
    yield f"printf %s {shlex.quote(_REMOTE_SHELL)} > /run/ssh; chmod +x /run/ssh"


def _mpiexec(ranks_by_name):
    """Returns an mpiexec command for the installed MPI, which is told to use TCP between hosts."""
    hosts = ",".join(f"{name}:{ranks}" for name, ranks in ranks_by_name.items())
    if MPIEXEC.with_name("ompi_info").exists():
        options = [
            *("--allow-run-as-root", "--bind-to", "none", "--host", hosts),
            *("--prtemca", "plm_ssh_agent", "/run/ssh", "--prtemca", "plm_ssh_no_tree_spawn", "1"),
            *("--mca", "pml", "ob1", "--mca", "btl", "self,sm,tcp"),
        ]
    else:
        options = [
            *("-launcher", "ssh", "-launcher-exec", "/run/ssh", "-hosts", hosts),
            *("-genv", "UCX_TLS", "tcp,self", "-genv", "UCX_NET_DEVICES", "eth0"),
            *("-genv", "FI_PROVIDER", "tcp"),
        ]
    return [str(MPIEXEC), *options, "-n", str(sum(ranks_by_name.values()))]


def main(layout, *command):
    ranks_by_name = {f"node{n}": int(ranks) for n, ranks in enumerate(layout.split(","))}
    steps = [*_network_commands(ranks_by_name), shlex.join([*_mpiexec(ranks_by_name), *command])]
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    with tempfile.TemporaryDirectory() as folder:
        # If this process is killed, the kernel kills unshare, and with it all the hosts.
        job = ["setpriv", "--pdeathsig", "KILL", *_ISOLATED, "sh", "-ec", "\n".join(steps)]
        return subprocess.call(job, env=os.environ | {"PATH": _PATH, "TMPDIR": folder})


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 else __doc__)
