"""The limits that Linux's cgroups, and so containers, put on a process. `process` is its folder in /proc."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def _lines(path: Path) -> list[str]:
    """Return the lines of a file of the kernel's, or none if this system lacks it or hides it."""
    try:
        return os.fsdecode(path.read_bytes()).splitlines()
    except OSError:
        return []


def _own_cgroups(process: Path, controller: str) -> dict[str, PurePosixPath]:
    """Return the cgroups in which a controller may limit the process, by the type of their file system."""
    groups = {}
    for line in _lines(process / "cgroup"):
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers:
            groups["cgroup2"] = PurePosixPath(group)
        elif controller in controllers.split(","):
            groups["cgroup"] = PurePosixPath(group)
    return groups


def _unescaped(field: str) -> str:
    """Undo the octal escapes that `mountinfo` writes for spaces and backslashes."""
    return re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), field)


def _settings(process: Path, controller: str, **files: tuple[str, ...]) -> Iterator[list[int]]:
    """Yield the numbers that each of the process's cgroups and their ancestors holds in some files, if it sets a limit.

    The files are given for each type of file system: `cgroup` is version 1, and `cgroup2` version 2.
    """
    groups = _own_cgroups(process, controller)
    for line in _lines(process / "mountinfo"):
        mount, _, file_system = line.partition(" - ")
        kind = file_system.partition(" ")[0]
        if kind not in groups:
            continue
        # A container may be shown only the part of the hierarchy that is below `top`.
        top, folder = map(_unescaped, mount.split(" ")[3:5])
        if not groups[kind].is_relative_to(top) or ".." in groups[kind].parts:
            continue
        own = groups[kind].relative_to(top)
        for group in (own, *own.parents):
            words = " ".join(text for name in files[kind] for text in _lines(Path(folder, group, name))).split()
            # For no limit, version 2 writes "max", and version 1 writes -1 or a huge number.
            if words and all(word.isdecimal() for word in words):
                yield [int(word) for word in words]


def memory_limits(process: Path) -> list[int]:
    """Return each limit on memory, in bytes."""
    found = _settings(process, "memory", cgroup=("memory.limit_in_bytes",), cgroup2=("memory.max",))
    return [size for (size,) in found]


def cpu_limits(process: Path) -> list[float]:
    """Return each quota of CPU time, as a number of CPUs."""
    found = _settings(process, "cpu", cgroup=("cpu.cfs_quota_us", "cpu.cfs_period_us"), cgroup2=("cpu.max",))
    return [quota / period for quota, period in found]
