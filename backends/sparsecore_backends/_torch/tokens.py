"""Python objects as tensors, so that a compiled graph takes a pattern as an input and not as a constant."""

from __future__ import annotations

import itertools
import weakref
from typing import Any

import numpy as np
import torch

from .eager import outside_transforms

_numbers = itertools.count()
_targets: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


class _Anchor(np.ndarray[Any, Any]):
    """The memory of a token. Every alias of the tensor keeps it, and so the target, alive."""

    target: object


def make_token(target: object) -> torch.Tensor:
    number = next(_numbers)
    anchor = np.array([number]).view(_Anchor)
    anchor.target = _targets[number] = target
    return outside_transforms(torch.from_numpy, anchor)


def target_of(token: torch.Tensor) -> Any:
    return _targets[int(token)]
