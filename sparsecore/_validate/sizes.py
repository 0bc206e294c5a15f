"""The size check that runs before a large allocation."""

import functools
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from .._contract.errors import SizeError

SMALL_RESULT = 1 << 16
"""No device lacks room for this many elements, and asking one is slow beside a small product."""

_LIMIT_FILES = {"cgroup": "memory.limit_in_bytes", "cgroup2": "memory.max"}
"""The file that holds a cgroup's memory limit, by the type of file system: version 1, and version 2."""


def _lines(path: Path) -> list[str]:
    """Return the lines of a file of the kernel's, or none if this system lacks it or hides it."""
    try:
        return os.fsdecode(path.read_bytes()).splitlines()
    except OSError:
        return []


def _own_cgroups(process: Path) -> dict[str, PurePosixPath]:
    """Return the cgroups that may limit this process's memory, by the type of their file system."""
    groups = {}
    for line in _lines(process / "cgroup"):
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers:
            groups["cgroup2"] = PurePosixPath(group)
        elif "memory" in controllers.split(","):
            groups["cgroup"] = PurePosixPath(group)
    return groups


def _unescaped(field: str) -> str:
    """Undo the octal escapes that `mountinfo` writes for spaces and backslashes."""
    return re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), field)


def _cgroup_limits(process: Path) -> Iterator[int]:
    """Yield the memory limits of the process's cgroups and of their ancestors. `process` is its folder in /proc."""
    groups = _own_cgroups(process)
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
            # Version 2 writes "max" for no limit, and version 1 a huge number.
            yield from (int(text) for text in _lines(Path(folder, group, _LIMIT_FILES[kind])) if text.isdecimal())


@functools.cache
def host_memory() -> int:
    """Return the bytes of memory that this process can have: the machine's, or its container's limit if that is less.

    There is no limit where the system does not say.
    """
    if sys.platform == "win32":
        return sys.maxsize
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *_cgroup_limits(Path("/proc/self"))])


def format_bytes(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if count < 1024:
            return f"{count:.4g} {unit}"
        count /= 1024
    return f"{count:.4g} PiB"


def require_memory(op: str, what: str, needed: int, available: int, fix: str = "") -> None:
    """Raise `SizeError` if `what` needs more bytes than the device has. `fix` says what to do instead.

    Examples
    --------
    >>> require_memory("sum", "the result", 2048, 1024)
    Traceback (most recent call last):
    sparsecore.SizeError: sum: the result needs 2 KiB, but the device has 1 KiB in all.
    """
    if needed > available:
        raise SizeError(
            f"{op}: {what} needs {format_bytes(needed)}, but the device has "
            f"{format_bytes(available)} in all. {fix}".rstrip()
        )
