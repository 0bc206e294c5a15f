"""The checks. Importing this package registers them all.

A check yields named probes, and a probe is a function with its inputs. The function runs on the backend and on
`reference`, and the results must agree, so it states no expected value. It must be defined at the top of a module,
where a snippet can import it. `_engine.calling` says how its parameters are filled.

To check an operation of `CsrTensor`, add a function to a group in `tensors/frontend.py`, and to one in `gradients.py`.
Its parameters choose among the operands that `groups.py` lists, and it runs on every standard case and dtype::

    @structure
    def lower_triangle_times(S: Tensor, X: Array) -> Array:
        return S.tril() @ X

To choose the inputs or the tolerance, or to check an optional method, yield the probes yourself::

    def row_sums(ops: Any, A: Pattern, a: Array) -> Array:
        return offered(ops.csr_row_sums(A, a))

    @check("csr_row_sums", 27, needs="csr_row_sums")
    def entries(dtype: str, backend: Ops) -> Cases:
        for name, pattern in small_cases().items():
            yield name, probe(row_sums, Draw(name, dtype), {"A": pattern})

An optional kernel that takes values gets every aspect of the contract from its `Kernel` in `optional_calls.py`.

A new module must be imported below.
"""

# Operations are run and reported in the order in which they are registered.
# ruff: noqa: F401, I001
from .tensors import frontend, gradients, aggregation, softmax, batches
from .required import chains, handles, hooks, kernels, patterns, refusals, scale, allocation
from .tensors import structured
from .required import aliasing
from .optional import optional_kernels, hook_arguments, sorting, plans
from .tensors import everyday, masks, solves
from .required import thresholds
from .tensors import second_derivatives, fused
from .catalogue import CHECKS, Check

__all__ = ["CHECKS", "Check"]
