"""The memory and CPU limits of containers, on folders that stand in for /proc and the cgroup file systems."""

import os
import sys

import pytest

from sparsecore._validate import cgroups, sizes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="cgroups are Linux's")

V1, V2 = "memory.limit_in_bytes", "memory.max"
V1_UNLIMITED = 2**63 - 4096
QUOTA, PERIOD = "cpu.cfs_quota_us", "cpu.cfs_period_us"


def lay_out(tmp_path, groups, kind, top, files):
    mount = tmp_path / "the mount"
    for name, limit in files.items():
        (mount / name).parent.mkdir(parents=True, exist_ok=True)
        (mount / name).write_text(f"{limit}\n")
    escaped = str(mount).replace(" ", r"\040")
    (tmp_path / "cgroup").write_text(f"{groups}\n")
    (tmp_path / "mountinfo").write_text(
        f"27 1 8:1 / / rw - ext4 /dev/sda1 rw\n40 27 0:36 {top} {escaped} rw shared:9 - {kind} {kind} rw\n"
    )


@pytest.mark.parametrize(
    ("groups", "kind", "top", "files", "least"),
    [
        ("0::/", "cgroup2", "/", {V2: 100}, 100),
        ("0::/", "cgroup2", "/", {V2: "max"}, None),
        ("0::/a/b", "cgroup2", "/", {f"a/b/{V2}": 100, f"a/{V2}": 200}, 100),
        ("0::/a/b", "cgroup2", "/", {f"a/b/{V2}": "max", f"a/{V2}": 200, f"other/{V2}": 1, f"a/b/c/{V2}": 1}, 200),
        ("0::/a/b", "cgroup2", "/", {f"a/b/{V2}": 300, V2: 200}, 200),
        ("0::/a:b", "cgroup2", "/", {f"a:b/{V2}": 100}, 100),
        ("0::/a", "cgroup2", "/", {}, None),
        ("0::/a", "cgroup2", "/", {f"a/{V2}": ""}, None),
        ("0::/../elsewhere", "cgroup2", "/", {V2: 100}, None),
        ("5:cpu:/c\n4:memory:/a\n0::/", "cgroup", "/", {f"a/{V1}": 100, f"c/{V1}": 1, V1: V1_UNLIMITED}, 100),
        ("4:cpu,memory:/a/b", "cgroup", "/", {f"a/b/{V1}": V1_UNLIMITED, f"a/{V1}": 100}, 100),
        ("4:memory:/docker/id", "cgroup", "/docker/id", {V1: 100}, 100),
        ("4:memory:/docker/id/job", "cgroup", "/docker/id", {V1: 100, f"job/{V1}": 50}, 50),
        (r"4:memory:/a\x2db", "cgroup", r"/a\134x2db", {V1: 100}, 100),
        ("4:memory:/a", "cgroup", "/docker/id", {V1: 100}, None),
        ("5:cpu:/", "cgroup", "/", {V1: 100}, None),
    ],
)
def test_the_limit_is_the_least_of_the_own_cgroup_and_its_ancestors(tmp_path, groups, kind, top, files, least):
    lay_out(tmp_path, groups, kind, top, files)
    assert min(cgroups.memory_limits(tmp_path), default=None) == least


@pytest.mark.parametrize(
    ("groups", "kind", "files", "cpus"),
    [
        ("0::/", "cgroup2", {"cpu.max": "200000 100000"}, [2]),
        ("0::/", "cgroup2", {"cpu.max": "max 100000"}, []),
        ("0::/a/b", "cgroup2", {"a/b/cpu.max": "max 100000", "a/cpu.max": "25000 50000"}, [0.5]),
        ("5:cpu,cpuacct:/a", "cgroup", {f"a/{QUOTA}": 150, f"a/{PERIOD}": 100, QUOTA: -1, PERIOD: 9}, [1.5]),
        ("5:cpuset:/", "cgroup", {QUOTA: 100, PERIOD: 100}, []),
    ],
)
def test_a_cpu_quota_is_counted_in_cpus(tmp_path, groups, kind, files, cpus):
    lay_out(tmp_path, groups, kind, "/", files)
    assert cgroups.cpu_limits(tmp_path) == cpus


def test_a_system_without_cgroups_has_no_limits(tmp_path):
    assert list(cgroups.memory_limits(tmp_path / "absent")) == []


@pytest.mark.parametrize("limits", [[], [V1_UNLIMITED], [V1_UNLIMITED, 4096]])
def test_host_memory_is_the_lesser_of_the_machine_and_the_limit(monkeypatch, limits):
    monkeypatch.setattr(cgroups, "memory_limits", lambda process: limits)
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert sizes.host_memory.__wrapped__() == (4096 if 4096 in limits else physical)
