"""Writing a file all at once."""

from __future__ import annotations

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """Yield a new file that takes the place of `path` if, and only if, the block succeeds."""
    # Through a symbolic link, replace the file that it points to.
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".sparsecore-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror or str(error), path) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
