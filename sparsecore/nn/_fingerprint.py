"""A buffer that stands for a pattern, for those of torch's tools that combine modules tensor by tensor.

`stack_module_state` stacks buffers, and `AveragedModel` copies or averages them. This one has no elements, and the
length of its last axis is a hash of the pattern, so torch itself refuses to combine two that differ. A hash in the
elements would not do: a cast would round it, and `vmap` and the meta device would hide it.
"""

from __future__ import annotations

import hashlib
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from .._contract.errors import ShapeError
from .._csr.tensor import CsrTensor
from .._pattern.plans import digest


def hash_of(pattern: CsrTensor[Any]) -> int:
    """Return a number that is the same in every process. It is never 1, as an axis of that length would broadcast."""
    indices = b"" if pattern.device.type == "meta" else pattern._pattern.cached(digest)
    return 2 + int.from_bytes(hashlib.sha256(repr(pattern.shape).encode() + indices).digest()[:6])


class Fingerprint(torch.Tensor):
    """The class only puts torch's complaint about two sizes into words."""

    @staticmethod
    def of(number: int, device: torch.device) -> Fingerprint:
        # Tools write into buffers, which an inference tensor would forbid.
        with torch.inference_mode(False):
            return torch.empty((0, number), device=device).as_subclass(Fingerprint)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            return super().__torch_function__(function, types, args, kwargs)  # type: ignore[no-untyped-call]
        except RuntimeError as error:
            if len({arg.shape[-1] for arg in tree_leaves(args) if isinstance(arg, cls)}) < 2:
                raise
            raise ShapeError(
                "These modules' CsrParameters have different patterns, so their values cannot be stacked, averaged or "
                "copied entry by entry. Load one state_dict into all of them, or make a new AveragedModel."
            ) from error

    def __deepcopy__(self, memo: Any) -> Fingerprint:
        return Fingerprint.of(self.shape[-1], self.device)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """What users store names no private class."""
        return self.as_subclass(torch.Tensor).__reduce_ex__(protocol)  # type: ignore[no-untyped-call]


class Buffers(dict[str, torch.Tensor | None]):
    """A module's `_buffers`, into which `functional_call` may not swap the fingerprint of another pattern.

    Were `forward` to look instead, `torch.compile` would compile again for each pattern.
    """

    def __setitem__(self, name: str, buffer: torch.Tensor | None) -> None:
        own = self.get(name) if name == "_fingerprint" else None
        if own is not None and buffer is not None and buffer.shape[-1] != own.shape[-1]:
            raise ShapeError(
                "functional_call: these buffers are those of a CsrParameter with another pattern. "
                "Call one of the modules that they came from, or pass a state_dict, which holds the pattern."
            )
        super().__setitem__(name, buffer)
