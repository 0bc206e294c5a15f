"""From a failing probe to a report: the smallest input that still fails, and a snippet."""

from __future__ import annotations

import dataclasses
import pkgutil
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import sparsecore as sc
from sparsecore._registry import AnyBackend, backend_names

from ._inputs import Dense, Handle, Input
from ._rules import RULES
from .probe import Probe, Violation

_SHRINK_SECONDS = 0.5
_MOST_LISTED_NUMBERS = 200


def _without_some_entries(probe: Probe) -> Iterator[Probe]:
    for name, item in probe.inputs.items():
        if not isinstance(item, Handle) or item.origin == "transposed":
            continue
        values = probe.inputs.get(name.lower())
        size = item.nnz
        while size:
            for start in range(0, item.nnz, size):
                kept = np.ones(item.nnz, bool)
                kept[start : start + size] = False
                inputs: dict[str, Input] = {**probe.inputs, name: item.keep(kept)}
                if isinstance(values, Dense) and values.array.shape[-1:] == kept.shape:
                    inputs[name.lower()] = dataclasses.replace(values, array=values.array[..., kept])
                yield dataclasses.replace(probe, inputs=inputs)
            size //= 2


def shrink(probe: Probe, violation: Violation, backend: AnyBackend, device: Any) -> tuple[Probe, Violation]:
    """Drop entries for as long as the probe fails in the same way."""
    deadline = time.monotonic() + _SHRINK_SECONDS
    # Numbered inputs belong to probes that look for state kept between calls, which shrinking would add to.
    fixed = probe.raises or probe.memory or any(name[-1].isdigit() for name in probe.inputs)
    candidates = iter(()) if fixed else _without_some_entries(probe)
    while (candidate := next(candidates, None)) is not None and time.monotonic() < deadline:
        try:
            candidate.run(backend, device)
        except Violation as found:
            if (found.rule, type(found.__cause__)) == (violation.rule, type(violation.__cause__)):
                probe, violation, candidates = candidate, found, _without_some_entries(candidate)
        # The reference refused it: another input depended on those entries.
        except (sc.SparseError, ValueError, IndexError):
            continue
    return probe, violation


def _source(value: Any, stored: dict[str, Any]) -> str:
    """Spell a value as Python. Long arrays go into `stored` instead."""
    if isinstance(value, np.ndarray):
        if value.size > _MOST_LISTED_NUMBERS:
            stored[key := f"array{len(stored)}"] = value
            return f"stored[{key!r}]"
        if value.size == 0:
            return f"np.zeros({value.shape}, {value.dtype.name!r})"
        return f"np.array({_source(value.tolist(), stored)}, {value.dtype.name!r})"
    if isinstance(value, list):
        return f"[{', '.join(_source(item, stored) for item in value)}]"
    if isinstance(value, complex) and not np.isfinite(value):
        return f"complex({value.real}, {value.imag})"
    if isinstance(value, dict):
        return "{\n" + "".join(f"        {key!r}: {_source(item, stored)},\n" for key, item in value.items()) + "    }"
    if dataclasses.is_dataclass(value):
        arguments = []
        for field in dataclasses.fields(value):
            item = getattr(value, field.name)
            if field.default is dataclasses.MISSING:
                arguments.append(_source(item, stored))
            elif item != field.default:
                arguments.append(f"{field.name}={item!r}")
        if isinstance(value, Probe):
            return "Probe(\n" + "".join(f"    {argument},\n" for argument in arguments) + ")"
        return f"{type(value).__name__}({', '.join(arguments)})"
    return repr(value)


def _backend_source(backend: AnyBackend, spec: str | None) -> str:
    """Spell the backend as it was named on the command line, or by its registered name or its class."""
    kind = type(backend)
    if spec is None and backend.name in backend_names() and kind.__module__.startswith("sparsecore_backends"):
        spec = backend.name
    elif spec is None and getattr(sys.modules.get(kind.__module__), kind.__name__, None) is kind:
        spec = f"{kind.__module__}:{kind.__name__}"
    if spec is None:
        return f"backend = {kind.__name__}()  # As in your test."
    module, colon, attribute = spec.partition(":")
    if not colon:
        return f"backend = sc.get_backend({spec!r})"
    built = callable(pkgutil.resolve_name(spec))
    return f"import {module}\nbackend = {module}.{attribute}{'()' * built}"


def snippet(probe: Probe, backend: AnyBackend, spec: str | None, device: Any) -> str:
    stored: dict[str, Any] = {}
    source = _source(probe, stored)
    lines = [
        "import numpy as np",
        "from numpy import inf, nan",
        "import sparsecore as sc",
        "from sparsecore_conformance.probe import Dense, Handle, Host, Probe",
        _backend_source(backend, spec),
    ]
    if stored:
        with tempfile.NamedTemporaryFile(prefix="sparsecore-probe-", suffix=".npz", delete=False) as file:
            np.savez_compressed(file, **stored)
        lines.append(f"stored = dict(np.load({file.name!r}))")
    return "\n".join([*lines, f"{source}.run(backend{'' if device is None else f', {device!r}'})"])


def describe(rules: tuple[int, ...], case: str, probe: Probe, violation: Violation, code: str) -> str:
    titles = "\n".join(f"Rule {rule}: {RULES[rule]}." for rule in ((violation.rule,) if violation.rule else rules))
    return (
        f"{titles}\n\nIn case {case!r}, for\n  {probe.expression}\n{violation}\n\n"
        f"To reproduce, with the smallest input found:\n\n{code}\n"
    )
