"""The kernels' cache on disk: Numba's, with a digest on each file. Damaged machine code would run, and crash."""

from __future__ import annotations

import hashlib
import pickle
from pathlib import Path
from typing import Any

import numba
from numba.core import caching
from numba.core.runtime import rtsys

from ...errors import NotCachedError

_DIGEST_BYTES = hashlib.sha256().digest_size


class _SealedFiles(caching.IndexDataCacheFile):  # type: ignore[misc]
    """One file for each key, and no index that racing processes could cross. A damaged file counts as missing."""

    def _path(self, key: object) -> Path:
        digest = hashlib.sha256(repr((key, numba.__version__)).encode()).hexdigest()
        return Path(self._data_path(self._data_name(int(digest[:12], 16))))

    def load(self, key: object) -> Any:
        path = self._path(key)
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        digest, data = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if hashlib.sha256(data).digest() != digest:
            return None
        caching._cache_log("[cache] data loaded from %r", path)
        return pickle.loads(data)

    def save(self, key: object, kernel: Any) -> None:
        path, data = self._path(key), self._dump(kernel)
        with self._open_for_write(path) as file:
            file.write(hashlib.sha256(data).digest() + data)
        caching._cache_log("[cache] data saved to %r", path)


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """The cache of a function whose name already tells its source and its signature."""

    def __init__(self, function: Any, may_compile: bool = True) -> None:
        super().__init__(function)
        self._may_compile = may_compile
        self._cache_file = _SealedFiles(self.cache_path, self._impl.filename_base, source_stamp=None)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own first imports all its implementations, which takes half a second and serves only the compiler.
        rtsys.initialize(context)
        found = self._load_overload(signature, context)
        if found is None:
            if not self._may_compile:
                raise NotCachedError
            context.refresh()
        return found
