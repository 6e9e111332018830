#!/usr/bin/env bash
# Runs a command beside a private Slurm of one node, which ends when the command does.
#
#     private_slurm.sh FOLDER COMMAND [ARGUMENT...]
#
# FOLDER holds Debian's Slurm packages, unpacked. A private mount lays them over /usr. The daemons
# run in a network namespace that has only a loopback device, so they need no authentication.
# This needs iproute2, util-linux, and a system that allows user namespaces.
set -euo pipefail

if [[ $1 != --inside ]]; then
  # Slurm would switch users if it were root, so the user is mapped to `nobody`. When the first
  # process of a PID namespace ends, so do all the others.
  exec unshare --map-user=65534 --map-group=65534 --keep-caps --net --uts --ipc --mount \
    --pid --fork --kill-child --mount-proc bash "$0" --inside "$@"
fi
packages=$(realpath "$2")
shift 2

state=$packages/state
mkdir -p "$state"
mount -t tmpfs -o mode=700 tmpfs "$state"
# The packages' install scripts would make these links. Each daemon learns its role from its name.
for daemon in slurmctld slurmd slurmstepd; do
  [[ -e $packages/usr/sbin/$daemon ]] || ln -s $daemon-wlm "$packages/usr/sbin/$daemon"
done
mount -t overlay -o "lowerdir=$packages/usr:/usr" overlay /usr
mount -t tmpfs tmpfs /dev/shm
mount -t sysfs sysfs /sys # MPI looks for network devices there.
hostname localhost
ip link set lo up
# Slurm resolves no name on a host whose only address is 127.0.0.1.
ip address add 127.0.0.2/8 dev lo

# The caller may itself be in a Slurm job.
unset "${!SLURM_@}" "${!SBATCH_@}" "${!SALLOC_@}" "${!SRUN_@}"
export SLURM_CONF=$state/slurm.conf

# The node's resources are made up, and no cgroup enforces a job's share of them.
cat >"$SLURM_CONF" <<END
ClusterName=private
SlurmctldHost=localhost
SlurmUser=nobody
SlurmdUser=nobody
AuthType=auth/none
CredType=cred/none
StateSaveLocation=$state
SlurmdSpoolDir=$state
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
LaunchParameters=use_interactive_step
DefMemPerCPU=200
GresTypes=gpu
NodeName=localhost CPUs=8 RealMemory=4000 Gres=gpu:2
PartitionName=all Nodes=localhost Default=YES
END
printf 'Name=gpu File=/dev/%s\n' zero full >"$state/gres.conf"
# Nothing here uses cgroups, but slurmd fails if it cannot tell their version.
echo CgroupPlugin=cgroup/v1 >"$state/cgroup.conf"

/usr/sbin/slurmctld -D >>"$state/log" 2>&1 &
/usr/sbin/slurmd -D >>"$state/log" 2>&1 &
until [[ $(sinfo --noheader --format=%T 2>/dev/null) == idle ]]; do
  if ((SECONDS > 60)); then
    cat "$state/log" >&2
    echo "Slurm did not start within a minute" >&2
    exit 1
  fi
  sleep 0.2
done
"$@"
