"""Finding the memory limits of a control group."""

from mrgraph.runtime.memory.limits import cgroup_limits


def test_cgroup_limits_of_both_versions(tmp_path):
    files = {
        "proc/self/cgroup": "0::/job/step\n4:memory:/old\n3:cpu:/other\n",
        "sys/fs/cgroup/job/step/memory.max": "max\n",
        "sys/fs/cgroup/job/memory.max": "5000\n",
        "sys/fs/cgroup/memory/old/memory.limit_in_bytes": "7000\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cgroup_limits(tmp_path) == [5000, 7000]
