"""`SparseLinear`."""

from __future__ import annotations

import math
import numbers
from typing import Any

import torch
from torch import Tensor

from .._contract.errors import DTypeError, OptionError, ShapeError
from .._csr.tensor import CsrTensor, parts_of
from .._validate.arrays import type_name
from ._parameter import CsrParameter


def _largest(weight: Tensor, density: Any) -> Tensor:
    """Return a mask of that share of the weights. Of equal ones the first win, so that every process picks the same."""
    if isinstance(density, bool) or not isinstance(density, numbers.Real) or not 0 <= float(density) <= 1:
        raise OptionError(f"from_dense: density must be None, or a number from 0 to 1; got {density!r}.")
    sizes, count = weight.abs().flatten().nan_to_num(math.inf, math.inf), round(float(density) * weight.numel())
    if count == 0:
        return torch.zeros_like(weight, dtype=torch.bool)
    least = sizes.kthvalue(len(sizes) - count + 1).values
    kept = sizes > least
    kept[(sizes == least).nonzero()[: count - int(kept.sum())]] = True
    return kept.view(weight.shape)


class SparseLinear(torch.nn.Module):
    """`x @ weight.T + bias`, in the place of a `torch.nn.Linear`, for a sparse weight.

    Parameters
    ----------
    weight
        A matrix of shape `(out_features, in_features)`. It is copied into a `CsrParameter` of this name.
    bias
        A vector of `out_features`, which is copied into a `Parameter`; or None.

    Examples
    --------
    >>> import torch
    >>> layer = SparseLinear(sc.diag(torch.tensor([2.0, 3.0])), torch.ones(2))
    >>> layer(torch.ones(1, 2)).detach()
    tensor([[3., 4.]])
    """

    def __init__(self, weight: CsrTensor[Any], bias: Tensor | None = None) -> None:
        super().__init__()
        parts_of("SparseLinear", "weight", weight)
        if weight.ndim != 2:
            raise ShapeError(f"SparseLinear: weight must be one matrix; got shape {weight.shape}.")
        if bias is not None and not isinstance(bias, Tensor):
            raise DTypeError(
                f"SparseLinear: bias must be a tensor, such as torch.zeros(n), or None; got {type_name(bias)}."
            )
        if bias is not None and bias.shape != weight.shape[:1]:
            raise ShapeError(f"SparseLinear: bias needs shape {weight.shape[:1]}; got {tuple(bias.shape)}.")
        self.weight = CsrParameter(weight)
        self.bias: torch.nn.Parameter | None
        self.register_parameter("bias", None if bias is None else torch.nn.Parameter(bias.detach().clone()))

    @classmethod
    def from_dense(cls, linear: torch.nn.Linear, density: float | None = None) -> SparseLinear:
        """Return a sparse copy of a layer. It keeps the largest `density` of the weights, or else the nonzero ones.

        Examples
        --------
        >>> import torch
        >>> SparseLinear.from_dense(torch.nn.Linear(10, 4), density=0.25).weight().nnz
        10
        """
        if not isinstance(linear, torch.nn.Linear):
            raise DTypeError(f"from_dense: linear must be a torch.nn.Linear; got {type_name(linear)}.")
        weight = linear.weight.detach()
        kept = weight != 0 if density is None else _largest(weight, density)
        rows, columns = kept.nonzero(as_tuple=True)
        layer = cls(CsrTensor.from_coo(rows, columns, weight[kept], weight.shape), linear.bias)
        # A pruned weight is no leaf, and says nothing of that if it was last computed without gradients.
        layer.weight.requires_grad_(getattr(linear, "weight_orig", linear.weight).requires_grad)
        if layer.bias is not None:
            layer.bias.requires_grad_(linear.bias.requires_grad)
        return layer.train(linear.training)

    @property
    def out_features(self) -> int:
        """The number of rows of the weight."""
        return self.weight._pattern.shape[0]

    @property
    def in_features(self) -> int:
        """The number of columns of the weight."""
        return self.weight._pattern.shape[1]

    def forward(self, input: Tensor) -> Tensor:
        """Map an input of shape `(..., in_features)` to `(..., out_features)`."""
        if input.is_nested:
            # torch's transformer encoder packs a padded batch so.
            return torch.nested.as_nested_tensor([self.forward(part) for part in input.unbind()], layout=input.layout)
        weight = self.weight()
        out_features, in_features = weight.shape[-2:]
        if input.ndim == 0 or input.shape[-1] != in_features:
            raise ShapeError(f"SparseLinear: the input needs shape (..., {in_features}); got {tuple(input.shape)}.")
        columns = input.reshape(math.prod(input.shape[:-1]), in_features).mT
        product: Tensor = weight.matmul(columns).mT.reshape(*input.shape[:-1], out_features)
        # Laid out as a Linear's output is, and no view, on which FSDP could lose its hook.
        output = product.clone(memory_format=torch.contiguous_format)
        return output if self.bias is None else output + self.bias.to(output.dtype)

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}"
