"""What was made on a `CsrParameter`'s old pattern must not meet the values of its new one.

The `Parameter` stays the same object, so that optimisers go on training it. Matrices that the module has returned
still hold it, and so do the graphs of earlier calls.
"""

from __future__ import annotations

import weakref
from typing import Any, NoReturn

import torch
from torch import Tensor

from .._contract.errors import UnsupportedError
from .._csr.tensor import CsrTensor

# By the matrix's identity, as `==` compares its numbers.
_returned: weakref.WeakValueDictionary[int, CsrTensor[Any]] = weakref.WeakValueDictionary()


def note_returned(matrix: CsrTensor[Any]) -> None:
    _returned[id(matrix)] = matrix


def disown_matrices(values: Tensor) -> None:
    """Take the values from the matrices that were returned on them. These then raise, as after any resizing."""
    for reference in _returned.valuerefs():
        if (matrix := reference()) is not None and matrix._values is values:
            matrix._values = values.new_empty(0)


def _refuse_gradient(*_: Any) -> NoReturn:
    raise UnsupportedError(
        "This backward pass is for a pattern that its CsrParameter has since replaced, so the gradient would go to "
        "the wrong entries. Call backward before rewire or load_state_dict, or run the forward pass again."
    )


def cut_off_graphs(parameter: Tensor) -> None:
    """Have every graph that ends in this parameter raise there. Later graphs end in a new node."""
    with torch.inference_mode(False):
        if parameter.requires_grad:
            torch.autograd.graph.get_gradient_edge(parameter).node.register_prehook(_refuse_gradient)
        # Only a change of dtype makes a parameter let go of its node, which also remembers its shape.
        data = parameter.data
        parameter.data = data.new_empty(0, dtype=torch.float32 if data.dtype == torch.float64 else torch.float64)
        # An earlier `state_dict` goes on holding the old memory, beside the old pattern.
        parameter.data = data.clone()


def refuse_gradient_until_called(parameter: Tensor, module: torch.nn.Module) -> None:
    """Like `cut_off_graphs`, for a parameter whose node must stay: DDP and FSDP exchange its gradient from there."""
    owner = weakref.ref(module)

    def check(_: Tensor) -> None:
        if getattr(owner(), "_awaits_call", False):
            _refuse_gradient()

    if parameter.requires_grad:
        parameter.register_post_accumulate_grad_hook(check)  # type: ignore[no-untyped-call]
