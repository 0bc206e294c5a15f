"""From a failing probe to a smaller one that fails in the same way."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

import sparsecore as sc
from sparsecore.toolkit import Device

from .inputs import Dense, Handle, Input
from .probing import Probe, Violation
from .results import Declined
from .target import Ops

_SECONDS = 0.5


def shrink(probe: Probe, violation: Violation, backend: Ops, device: Device) -> tuple[Probe, Violation]:
    """Drop entries for as long as the probe fails in the same way, or until time is up."""
    # Numbered inputs belong to probes that look for state kept between calls, which shrinking would add to.
    looks_for_state = any(name[-1].isdigit() for name in probe.inputs)
    if probe.raises or probe.memory or looks_for_state:
        return probe, violation
    deadline = time.monotonic() + _SECONDS
    while smaller := _smaller_failure(probe, violation, backend, device, deadline):
        probe, violation = smaller
    return probe, violation


def _smaller_failure(
    probe: Probe, violation: Violation, backend: Ops, device: Device, deadline: float
) -> tuple[Probe, Violation] | None:
    for candidate in _without_some_entries(probe):
        if time.monotonic() >= deadline:
            break
        try:
            candidate.run(backend, device)
        except Violation as found:
            if found.rule == violation.rule and type(found.__cause__) is type(violation.__cause__):
                return candidate, found
        except Declined:
            continue
        # The reference refused it: another input depended on those entries.
        except (sc.SparseError, ValueError, IndexError):
            continue
    return None


def _without_some_entries(probe: Probe) -> Iterator[Probe]:
    for name, item in probe.inputs.items():
        # A transposed handle reorders its entries, so they no longer line up with the values.
        if not isinstance(item, Handle) or item.origin == "transposed":
            continue
        values = probe.inputs.get(name.lower())
        for kept in _masks(item.nnz):
            inputs: dict[str, Input] = {**probe.inputs, name: item.keep(kept)}
            if isinstance(values, Dense) and values.array.shape[-1:] == kept.shape:
                inputs[name.lower()] = replace(values, array=values.array[..., kept])
            yield replace(probe, inputs=inputs)


def _masks(count: int) -> Iterator[NDArray[np.bool]]:
    """Yield masks that drop everything, then each half, then each quarter, and so on."""
    size = count
    while size:
        for start in range(0, count, size):
            kept = np.ones(count, bool)
            kept[start : start + size] = False
            yield kept
        size //= 2
