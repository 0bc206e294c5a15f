"""Writing a file all at once."""

from __future__ import annotations

import contextlib
import errno
import os
import secrets
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_ANY_WRITE_BIT = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except FileNotFoundError:
        return None


def _require_writable(path: str, status: os.stat_result) -> None:
    """Refuse a protected file, which a rename would replace: that needs permission on the directory alone."""
    # The system lets root write any file, so look at the mode as well.
    if not status.st_mode & _ANY_WRITE_BIT or not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "Permission denied, as the file is read-only")


def _create(draft: Path) -> BinaryIO:
    try:
        return draft.open("xb")
    except PermissionError as error:
        reason = f"{error.strerror}: saving makes a new file in {draft.parent}, so that directory must be writable"
        raise PermissionError(error.errno, reason) from None


def _inherit(draft: Path, old: os.stat_result) -> None:
    """Give the new file the old one's mode and, as far as this user may, its group and owner."""
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.chown(draft, -1, old.st_gid)
            os.chown(draft, old.st_uid, -1)
    draft.chmod(stat.S_IMODE(old.st_mode))


@contextlib.contextmanager
def _drafting(path: str, old: os.stat_result | None) -> Iterator[BinaryIO]:
    # Through a symbolic link, replace the file that it points to.
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".sparsecore-{secrets.token_hex(8)}.tmp")
    try:
        with _create(draft) as file:
            if old is not None:
                _inherit(draft, old)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


@contextlib.contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """Yield a new file that takes the place of `path` if, and only if, the block succeeds.

    A pipe or a device has no contents to keep and must stay what it is, so it is written directly.
    """
    try:
        old = _status(path)
        if old is not None:
            _require_writable(path, old)
        is_file = old is None or stat.S_ISREG(old.st_mode)
        with _drafting(path, old) if is_file else open(path, "wb") as file:
            yield file
    except OSError as error:
        raise type(error)(error.errno, error.strerror or str(error), path) from None
