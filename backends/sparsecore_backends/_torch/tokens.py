"""Python objects as tensors, so that a compiled graph takes a pattern as an input and not as a constant."""

from __future__ import annotations

import itertools
import secrets
import weakref
from typing import Any

import numpy as np
import torch

from sparsecore import UnsupportedError

# From a random start, so that a graph saved by another process names nothing here.
_numbers = itertools.count(secrets.randbits(62))
_targets: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


class _Anchor(np.ndarray[Any, Any]):
    """The memory of a token. Every alias of the tensor keeps it, and so the target, alive."""

    target: object


def make_token(target: object) -> torch.Tensor:
    number = next(_numbers)
    anchor = np.array([number]).view(_Anchor)
    anchor.target = _targets[number] = target
    return torch.from_numpy(anchor)


def target_of(token: torch.Tensor) -> Any:
    try:
        return _targets[int(token)]
    except KeyError:
        raise UnsupportedError(
            "This graph refers to a sparse pattern of another process. Save the state_dict, not the traced graph."
        ) from None
