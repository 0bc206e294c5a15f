"""A probe as a script that runs in a fresh interpreter."""

from __future__ import annotations

import dataclasses
import inspect
import pkgutil
import sys
import tempfile
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sparsecore as sc
from sparsecore.toolkit import Device

from .._engine.calling import Combinator, Function
from .._engine.probing import Probe
from .._engine.target import Ops

_MOST_LISTED_NUMBERS = 200


class Speller:
    """Spells values as Python, and notes what that source will need."""

    def __init__(self) -> None:
        self.imports: set[str] = set()
        self.functions: list[Function] = []
        self.stored: dict[str, Any] = {}
        """Arrays that are too long to list."""

    def spell(self, value: Any) -> str:
        if isinstance(value, np.ndarray):
            return self._array(value)
        if isinstance(value, list):
            return f"[{', '.join(map(self.spell, value))}]"
        if isinstance(value, complex) and not np.isfinite(value):
            return f"complex({value.real}, {value.imag})"
        if inspect.isfunction(value):
            return self._function(value)
        if isinstance(value, Combinator):
            self.imports.add(f"from {type(value).__module__} import {type(value).__name__}")
        if dataclasses.is_dataclass(value):
            return f"{type(value).__name__}({', '.join(self._arguments(value))})"
        return repr(value)

    def probe(self, probe: Probe) -> str:
        """Spell a probe, with a line for each input."""
        lines = ["Probe(", f"    {self.spell(probe.call)},", "    {"]
        lines += [f"        {name!r}: {self.spell(item)}," for name, item in probe.inputs.items()]
        lines.append("    },")
        lines += [f"    {keyword}," for keyword in self._keywords(probe)]
        return "\n".join([*lines, ")"])

    def _array(self, array: NDArray[Any]) -> str:
        if array.size > _MOST_LISTED_NUMBERS:
            key = f"array{len(self.stored)}"
            self.stored[key] = array
            return f"stored[{key!r}]"
        if array.size == 0:
            return f"np.zeros({array.shape}, {array.dtype.name!r})"
        return f"np.array({self.spell(array.tolist())}, {array.dtype.name!r})"

    def _function(self, function: Function) -> str:
        # Through its module, so that it cannot hide another name of the script.
        package, _, module = function.__module__.rpartition(".")
        self.imports.add(f"from {package} import {module}" if package else f"import {module}")
        if function not in self.functions:
            self.functions.append(function)
        return f"{module}.{function.__qualname__}"

    def _arguments(self, record: Any) -> list[str]:
        required = [field.name for field in dataclasses.fields(record) if field.default is dataclasses.MISSING]
        return [self.spell(getattr(record, name)) for name in required] + self._keywords(record)

    def _keywords(self, record: Any) -> list[str]:
        """Spell the fields that differ from their defaults."""
        keywords = []
        for field in dataclasses.fields(record):
            value = getattr(record, field.name)
            if field.default is not dataclasses.MISSING and value != field.default:
                keywords.append(f"{field.name}={self.spell(value)}")
        return keywords


def snippet(probe: Probe, backend: Ops, spec: str | None, device: Device) -> str:
    """Return a script that runs the probe. `spec` is the backend as it was named on the command line, if it was."""
    speller = Speller()
    source = speller.probe(probe)
    lines = [
        "import numpy as np",
        "from numpy import inf, nan",
        "import sparsecore as sc",
        *sorted(speller.imports),
        "from sparsecore_conformance.probe import Dense, Handle, Host, Probe",
        _backend_source(backend, spec or _spec_of(backend)),
    ]
    if speller.stored:
        with tempfile.NamedTemporaryFile(prefix="sparsecore-probe-", suffix=".npz", delete=False) as file:
            np.savez_compressed(file, **speller.stored)
        lines.append(f"stored = dict(np.load({file.name!r}))")
    arguments = "backend" if device is None else f"backend, {device!r}"
    return "\n".join([*lines, f"{source}.run({arguments})"])


def _spec_of(backend: Ops) -> str | None:
    """Return the name of a built-in backend, or else `module:attribute` for its class, if that can be imported."""
    kind = type(backend)
    if kind.__module__.startswith("sparsecore_backends") and _is_registered(backend.name):
        return backend.name
    if getattr(sys.modules.get(kind.__module__), kind.__name__, None) is kind:
        return f"{kind.__module__}:{kind.__name__}"
    return None


def _is_registered(name: str) -> bool:
    # `sc.available_backends` would import every array library.
    try:
        sc.get_backend(name)
    except sc.BackendError:
        return False
    return True


def _backend_source(backend: Ops, spec: str | None) -> str:
    if spec is None:
        return f"backend = {type(backend).__name__}()  # As in your test."
    if ":" not in spec:
        return f"backend = sc.get_backend({spec!r})"
    module, _, attribute = spec.partition(":")
    parentheses = "()" if callable(pkgutil.resolve_name(spec)) else ""
    return f"import {module}\nbackend = {module}.{attribute}{parentheses}"
