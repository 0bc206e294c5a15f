"""Backends by name. Nothing is imported until a backend is asked for."""

from __future__ import annotations

import functools
import pkgutil
from collections.abc import Callable
from typing import Any, TypeAlias

from .._contract.errors import BackendError
from .._contract.protocol import AnyBackend, SparseOps
from .imports import fork_deferred, imported

Factory: TypeAlias = Callable[[], AnyBackend]

BUILT_IN = {
    "reference": "sparsecore_backends:ReferenceBackend",
    "numpy": "sparsecore_backends:NumpyBackend",
    "scipy": "sparsecore_backends:ScipyBackend",
    "torch": "sparsecore_backends:TorchBackend",
    "cupy": "sparsecore_backends:CupyBackend",
    "jax": "sparsecore_backends:JaxBackend",
}
_MEMBERS = [name for name in dir(SparseOps) if not name.startswith("_")]

_registered: dict[str, Factory] = {}
_loaded: dict[str, AnyBackend] = {}


@functools.cache
def _plugins() -> dict[str, str]:
    points = imported("importlib.metadata").entry_points(group="sparsecore.backends")
    return {point.name: point.value for point in points}


def backend_names() -> list[str]:
    return list(dict.fromkeys([*BUILT_IN, *_registered, *_plugins()]))


def require_backend(candidate: Any) -> AnyBackend:
    """Return `candidate` if it is an instance with every member of the protocol."""
    if isinstance(candidate, type):
        raise BackendError(f"A backend is an instance; got a class. Pass {candidate.__name__}().")
    if missing := [name for name in _MEMBERS if not hasattr(candidate, name)]:
        raise BackendError(
            f"Expected a backend or a backend's name; got {type(candidate).__name__}, which lacks "
            f"{', '.join(missing[:6])}{', ...' if len(missing) > 6 else ''}."
        )
    backend: AnyBackend = candidate
    return backend


def _load(name: str, source: str | Factory) -> AnyBackend:
    """Build a backend from a factory, or from a `module:attribute` that names a factory or an instance."""
    try:
        with fork_deferred():
            target = pkgutil.resolve_name(source) if isinstance(source, str) else source
        return require_backend(target() if callable(target) else target)
    # A plugin can fail in any way, even by calling sys.exit, and must not take the others with it.
    except (Exception, SystemExit) as error:
        reason = error if isinstance(error, BackendError) else f"{type(error).__name__}: {error}"
        raise BackendError(f"Backend {name!r} is unavailable: {reason}") from error


def get_backend(name: str, /) -> AnyBackend:
    """Return the backend of this name, loading it on first use.

    Raises
    ------
    BackendError
        If the name is unknown or the backend cannot load here. The message says why.

    Examples
    --------
    >>> sc.get_backend("numpy").name
    'numpy'
    """
    if not isinstance(name, str):
        raise BackendError(f"get_backend: expected a name; got {name!r}.")
    if name not in _loaded:
        source = BUILT_IN.get(name) or _registered.get(name) or _plugins().get(name)
        if source is None:
            raise BackendError(f"Unknown backend {name!r}. The names are {', '.join(backend_names())}.")
        _loaded.setdefault(name, _load(name, source))
    return _loaded[name]


def compiled(backend: AnyBackend) -> AnyBackend:
    """Return the backend, or for `numpy` its twin that runs every call on the compiled kernels."""
    default: Any = get_backend("numpy") if backend.name == "numpy" else None
    return type(default)(tier="compiled") if backend == default else backend


def try_backend(name: str) -> AnyBackend | None:
    try:
        return get_backend(name)
    except BackendError:
        return None


def available_backends() -> list[str]:
    """Return the names of the backends that load on this machine.

    Examples
    --------
    >>> sc.available_backends()[:2]
    ['reference', 'numpy']
    """
    return [name for name in backend_names() if try_backend(name) is not None]


def register_backend(name: str, factory: Factory, /) -> None:
    """Make `factory()` available under `name`. It is called once, on first use.

    Registering a name again replaces its backend. The built-in names cannot be taken.

    Examples
    --------
    >>> from sparsecore_backends import NumpyBackend
    >>> class Mine(NumpyBackend):
    ...     name = "mine"
    >>> sc.register_backend("mine", Mine)
    >>> sc.CsrTensor.from_dense([[1.0]], backend="mine").backend.name
    'mine'
    """
    if not isinstance(name, str) or not name or not callable(factory):
        raise BackendError(f"register_backend: expected a name and a class or function; got {name!r} and {factory!r}.")
    if name in BUILT_IN:
        raise BackendError(f"register_backend: {name!r} is a built-in backend. Choose another name.")
    _registered[name] = factory
    _loaded.pop(name, None)
