"""The kernels' cache on disk. It takes the place of Numba's, which reads only a folder that it can write."""

from __future__ import annotations

import contextlib
import hashlib
import pickle
import sys
import uuid
from pathlib import Path
from typing import Any

import numba
from numba.core import compiler, serialize
from numba.core.runtime import rtsys
from numba.misc.appdirs import AppDirs

from ...errors import NotCachedError

_DIGEST_BYTES = hashlib.sha256().digest_size


def _folders() -> tuple[Path, Path]:
    """Return the folders that are read. A new kernel goes to the first that takes it."""
    chosen = numba.config.CACHE_DIR
    first = Path(chosen, "sparsecore") if chosen else Path(__file__).with_name("__pycache__")
    return first, Path(AppDirs(appname="numba", appauthor=False).user_cache_dir, "sparsecore")


def _read(path: Path) -> bytes | None:
    """Return None for a file that is missing or damaged. Damaged machine code would run, and crash."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    digest, data = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return data if hashlib.sha256(data).digest() == digest else None


def _write(path: Path, data: bytes) -> None:
    """Store the data behind its digest, in one step, as other processes may be reading or writing the same file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        draft.write_bytes(hashlib.sha256(data).digest() + data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _report(event: str, path: Path) -> None:
    if numba.config.DEBUG_CACHE:
        print(f"[cache] data {event} {path}")


class KernelCache:
    """The cache of a function whose name already tells its source and its signature. Numba calls its two methods."""

    def __init__(self, name: str, may_compile: bool = True) -> None:
        self._name, self._may_compile = name, may_compile

    def _paths(self, codegen: Any) -> list[Path]:
        target = codegen.magic_tuple(), numba.__version__, sys.implementation.cache_tag, getattr(sys, "abiflags", "")
        digest = hashlib.sha256(repr(target).encode()).hexdigest()[:16]
        return [folder / f"{self._name}.{digest}.nbc" for folder in _folders()]

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        for path in self._paths(context.codegen()):
            if (data := _read(path)) is not None:
                _report("loaded from", path)
                return compiler.CompileResult._rebuild(context, *pickle.loads(data))
        if not self._may_compile:
            raise NotCachedError
        # This imports all of Numba's implementations, which takes half a second and serves only the compiler.
        context.refresh()
        return None

    def save_overload(self, signature: Any, kernel: Any) -> None:
        assert not kernel.library.has_dynamic_globals, "A kernel must hold no address of this process."
        data = serialize.dumps(kernel._reduce())
        for path in self._paths(kernel.codegen):
            # The folder may be read-only, or the disk full.
            with contextlib.suppress(OSError):
                _write(path, data)
                _report("saved to", path)
                return
