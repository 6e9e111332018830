"""Reading a launch, and a grant of memory, from the environment."""

import struct

import pytest

from mrgraph.runtime.launch.launcher import read_launch
from mrgraph.runtime.memory import limits

STEP = "SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=2"
SALLOC_SHELL = "SLURM_STEP_ID=4294967290 SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0"


def variables(text):
    return dict(entry.split("=") for entry in text.split())


@pytest.mark.parametrize(
    ("env", "rank_and_size"),
    [
        (f"{STEP} SLURM_PTY_PORT=9", (2, 4)),
        (f"{STEP} PALS_RANKID=2", (2, 4)),
        (f"{STEP} FLUX_JOB_SIZE=1 FLUX_TASK_RANK=0", (0, 1)),
        (f"{STEP} PMI_SIZE=1 PMI_RANK=0 PMI_JOBID=7.0", (2, 4)),
        (f"{STEP} PMI_SIZE=1 PMI_RANK=0 PMI_JOBID=7.0 MPI_LOCALNRANKS=1", (0, 1)),
        (SALLOC_SHELL, None),
        (f"{SALLOC_SHELL} PMIX_RANK=0", None),
        (f"{SALLOC_SHELL} PALS_RANKID=3", (3, None)),
        ("FLUX_JOB_SIZE=3 FLUX_TASK_RANK=0", (0, 3)),
        ("FLUX_URI=local:///run/flux/local", None),
        ("PMI_SIZE= PMI_RANK=", None),
        ("ALPS_APP_PE=5", (5, None)),
        ("MV2_COMM_WORLD_SIZE=3 MV2_COMM_WORLD_RANK=1", (1, 3)),
    ],
)
def test_the_innermost_launcher_gives_the_rank_and_size(env, rank_and_size):
    launch = read_launch(variables(env))
    assert (launch and (launch.rank, launch.size)) == rank_and_size


def test_pals_gives_the_size_in_its_application_file(tmp_path):
    header = struct.pack("@iNNNiNNiNNi", 5, 900, 40, 160, 0, 12, 160, 1, 12, 172, 48)
    (tmp_path / "apinfo").write_bytes(header)
    launch = read_launch({"PALS_RANKID": "0", "PALS_APINFO": str(tmp_path / "apinfo")})
    assert launch.size == 48


@pytest.mark.parametrize(
    ("env", "resident_limit", "megabytes"),
    [
        ("SLURM_MEM_PER_NODE=256", -1, 256),
        ("SLURM_MEM_PER_NODE=4G", -1, 4096),
        ("SLURM_MEM_PER_NODE=0", -1, None),
        ("SLURM_MEM_PER_CPU=100 SLURM_CPUS_ON_NODE=2 SLURM_JOB_CPUS_PER_NODE=8", -1, 200),
        ("SLURM_MEM_PER_CPU=100 SLURM_JOB_CPUS_PER_NODE=8(x2),4", -1, 800),
        ("SLURM_MEM_PER_GPU=300 SLURM_GPUS_ON_NODE=2", -1, 600),
        ("SLURM_JOB_ID=7 SLURM_MEM_PER_NODE=256", 100 << 20, 100),
        ("SLURM_JOB_ID=7", -1, None),
        ("", 100 << 20, None),
    ],
)
def test_slurm_grants_memory_in_several_ways(env, resident_limit, megabytes, monkeypatch):
    monkeypatch.setattr(limits.resource, "getrlimit", lambda _: (resident_limit, resident_limit))
    assert min(limits.slurm_limits(variables(env)), default=None) == (megabytes and megabytes << 20)
