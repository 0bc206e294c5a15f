"""The backend that the command was given, and how the test module learns of it."""

from __future__ import annotations

import functools
import os
import pkgutil
import sys

import sparsecore as sc
from sparsecore.extensions import capabilities_of

from .._engine.target import Ops

# The environment variable that holds the command's settings, as JSON.
SETTINGS = "SPARSECORE_CONFORMANCE_SETTINGS"


@functools.cache
def load(spec: str) -> Ops:
    """Return a backend by its registered name, or from a `module:attribute` that names a factory or an instance."""
    if ":" not in spec:
        return sc.get_backend(spec)
    # As `python -m` would, so that a module in the current folder is found.
    sys.path.insert(0, os.getcwd())
    try:
        named = pkgutil.resolve_name(spec)
        backend: Ops = named() if callable(named) else named
        capabilities_of(backend)  # Refuses what is not a backend.
    # A plugin can fail in any way, even by calling sys.exit.
    except (Exception, SystemExit) as error:
        reason = error if isinstance(error, sc.BackendError) else f"{type(error).__name__}: {error}"
        raise sc.BackendError(f"Backend {spec!r} is unavailable: {reason}") from error
    return backend
