"""`Capabilities`: the optional methods that a backend offers. No other module looks for them."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

from .._contract import optional
from .._contract.errors import BackendError
from .._contract.protocol import AnyBackend
from .._validate.arrays import array_type_of, takes_numpy
from .library import Autodiff, Devices, Interop


def _methods_of(*protocols: type) -> dict[str, Callable[..., Any]]:
    members = [member for protocol in protocols for member in vars(protocol).items()]
    return {name: member for name, member in members if inspect.isfunction(member) and not name.startswith("_")}


KERNELS = _methods_of(*optional.KERNEL_PROTOCOLS)
_HOOKS = KERNELS | _methods_of(Autodiff, Devices, Interop)

# The kernels that read a handle directly, and the methods that they go round.
_BYPASSES = {
    **dict.fromkeys(["csr_take_rows", "csr_take_columns", "csr_filter"], ("csr_indices", "csr_from_indices")),
    **dict.fromkeys(["csr_cells", "csr_line_sum", "csr_scale_lines"], ("csr_indices",)),
    "csr_intersect": ("csr_indices", "csr_from_indices", "csr_add_prepare"),
    "csr_from_coo": ("csr_sort_coordinates", "csr_from_indices"),
    "csr_plain_add": ("csr_add", "csr_add_prepare"),
    "csr_conjugate_gradient": ("csr_indices", "csr_matmul"),
}


def declined(*args: Any) -> Any:
    """The kernel of a backend that has none."""
    return NotImplemented


def _require_fit(backend: AnyBackend, name: str, hook: Callable[..., Any]) -> None:
    expected = inspect.getfullargspec(_HOOKS[name])
    try:
        signature = inspect.signature(hook)
    except ValueError:
        # Compiled functions often have no signature to read.
        return
    try:
        # A decorator may supply further arguments, so only the outermost function can be said to lack one.
        signature.bind_partial(*expected.args[1:])
        outermost = inspect.signature(hook, follow_wrapped=False)
        outermost.bind(*expected.args[1:])
        kinds = [parameter.kind for parameter in outermost.parameters.values()]
        fits = expected.varargs is None or inspect.Parameter.VAR_POSITIONAL in kinds
    except TypeError:
        fits = False
    if not fits:
        wanted = ", ".join([*expected.args[1:], *[f"*{expected.varargs}"] * bool(expected.varargs)])
        raise BackendError(
            f"Backend {backend.name!r} has {name}{signature}, but sparsecore calls {name}({wanted}). "
            "Change it to that or, if it has another purpose, rename it."
        )


@functools.cache
def _defaults(protocol: type) -> type:
    return type(protocol.__name__, (protocol,), {})


class Capabilities:
    """What a backend offers beside `SparseOps`.

    Attributes
    ----------
    autodiff, devices, interop
        The members of those Protocols: the backend's own, or else the defaults.
    """

    def __init__(self, backend: AnyBackend) -> None:
        self._backend = backend
        self._may_go_round: dict[tuple[str, tuple[str, ...]], bool] = {}
        self._found = {name: hook for name in _HOOKS if callable(hook := getattr(backend, name, None))}
        for name, hook in list(self._found.items()):
            _require_fit(backend, name, hook)
            if name in _BYPASSES and not self.may_go_round(name, *_BYPASSES[name]):
                del self._found[name]
        self.autodiff: Autodiff[Any] = self._filled(Autodiff)
        self.devices: Devices[Any] = self._filled(Devices)
        self.interop: Interop[Any] = self._filled(Interop)
        if getattr(backend, "complex_gradients", None) == "transpose":
            self.autodiff.complex_gradients = "transpose"
        self.autodiff.compiles_each_shape = getattr(backend, "compiles_each_shape", False) is True
        self.interop.array_type, self.interop.takes_numpy = array_type_of(backend), takes_numpy(backend)

    def _filled(self, protocol: type) -> Any:
        hooks = _defaults(protocol)()
        vars(hooks).update({name: hook for name, hook in self._found.items() if name in vars(protocol)})
        return hooks

    def __repr__(self) -> str:
        return f"<Capabilities of {self._backend.name!r}: {', '.join(sorted(self._found)) or 'no optional methods'}>"

    def offers(self, name: str) -> bool:
        """Tell whether the backend has the method of this name, which is a hook's or a kernel's."""
        return self.kernel(name) is not declined

    def kernel(self, name: str) -> Callable[..., Any]:
        """Return a method, or a function that returns `NotImplemented` if the backend lacks it."""
        is_hook = name in _HOOKS or not name.startswith("csr_")
        method: Callable[..., Any] = (
            self._found.get(name, declined) if is_hook else getattr(self._backend, name, declined)
        )
        return method

    def bound(self, name: str, *args: Any) -> Callable[..., Any]:
        """Return the quickest way to call a method with valid arguments of this form."""
        bind = self._found.get("bind")
        return (bind is not None and self.may_go_round("bind", name) and bind(name, *args)) or self.kernel(name)

    def may_go_round(self, hook: str, *methods: str) -> bool:
        """An inherited or forwarded hook knows nothing of the methods, or the handles, put in front of it."""
        if (known := self._may_go_round.get((hook, methods))) is None:
            known = self._depth(hook) < math.inf and self._depth(hook) <= min(map(self._depth, methods))
        return self._may_go_round.setdefault((hook, methods), known)

    def _depth(self, name: str) -> float:
        """Return how far up the backend's ancestry an attribute is defined. One that is only forwarded is nowhere."""
        owners = [getattr(self._backend, "__dict__", {}), *map(vars, type(self._backend).__mro__)]
        return next((depth for depth, owner in enumerate(owners) if name in owner), math.inf)
