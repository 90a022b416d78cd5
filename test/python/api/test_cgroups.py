"""The default thread count follows a container's CPU quota."""

import math

import pytest

from qnn._support.cgroups import cpu_quota, memory_limit

V2 = "30 24 0:26 / {}/v2 rw,nosuid shared:4 - cgroup2 cgroup2 rw"
V1 = "35 24 0:31 / {}/v1 rw shared:9 - cgroup cgroup rw,cpu,cpuacct"
V1_IN_CONTAINER = "35 24 0:31 /docker/id {}/v1 ro master:9 - cgroup cgroup rw,cpu,cpuacct"
CPUSET = "36 24 0:32 / {}/set rw - cgroup cgroup rw,cpuset"


def v1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "mounts", "files", "cores"),
    [
        ("", [], {}, math.inf),
        ("0::/a/b", [V2], {"v2/a/b/cpu.max": "max 100000", "v2/a/cpu.max": "150000 100000"}, 1.5),
        ("0::/a/b", [V2], {"v2/cpu.max": "50000 100000", "v2/a/b/cpu.max": "300000 100000"}, 0.5),
        ("0::/a b:c", [V2], {"v2/a b:c/cpu.max": "100000 100000"}, 1),
        ("0::/../x", [V2], {"v2/cpu.max": "200000 100000", "x/cpu.max": "1 100000"}, 2),
        ("4:cpu,cpuacct:/", [V1], v1("v1", "200000"), 2),
        ("4:cpu,cpuacct:/", [V1], v1("v1", "-1"), math.inf),
        ("4:cpu,cpuacct:/a/b\n0::/", [V1, V2], v1("v1", "-1") | v1("v1/a/b", "300000"), 3),
        ("4:cpu,cpuacct:/a/b", [V1], v1("v1/a", "100000") | v1("v1/a/b", "-1"), 1),
        ("4:cpu,cpuacct:/a\n3:cpuset:/b", [V1, CPUSET], v1("v1/b", "1") | v1("set", "1"), math.inf),
        ("4:cpu,cpuacct:/docker/id", [V1_IN_CONTAINER], v1("v1", "250000"), 2.5),
        ("4:cpu,cpuacct:/docker/id/job", [V1_IN_CONTAINER], v1("v1/job", "50000"), 0.5),
    ],
)
def test_the_tightest_quota_counts(tmp_path, groups, mounts, files, cores):
    root = tmp_path / "control groups"
    escaped = str(root).replace(" ", r"\040")
    mountinfo = "".join(f"{line.format(escaped)}\n" for line in mounts)
    for name, text in {"cgroup": groups + "\n", "mountinfo": mountinfo, **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    assert cpu_quota(root) == cores


@pytest.mark.parametrize(
    ("group", "mount", "file", "unlimited"),
    [
        ("0::/a/b", V2, "v2/{}/memory.max", "max"),
        (
            "5:memory:/a/b",
            V1.replace("cpu,cpuacct", "memory"),
            "v1/{}/memory.limit_in_bytes",
            2**63,
        ),
    ],
)
def test_the_tightest_memory_limit_counts(tmp_path, group, mount, file, unlimited):
    files = {"cgroup": group, "mountinfo": mount.format(tmp_path)}
    for name, text in (files | {file.format("a/b"): unlimited, file.format("a"): 4096}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert memory_limit(tmp_path) == 4096
