"""What every primitive's record must have, as batching, autodiff, tracing and `checked` rely on it."""

import inspect

import numpy as np
import pytest
import torch

import sparsecore as sc
from sparsecore._contract.primitive import Derivative, Method
from sparsecore._dispatch.capabilities import KERNELS
from sparsecore.extensions import PRIMITIVES, Primitive
from sparsecore_backends import ScipyBackend, TorchBackend


@pytest.mark.parametrize("primitive", PRIMITIVES.values(), ids=PRIMITIVES)
def test_a_record_is_whole(primitive):
    method = primitive.method
    assert (primitive.derivative is None) == primitive.integer
    if method is not None:
        assert method.is_optional != hasattr(sc.SparseOps, method.name)
        assert method.name.removeprefix("csr_") == primitive.name
        assert hasattr(sc.get_backend("reference"), method.name) or method.oracle or method.arguments is None
        if hasattr(TorchBackend, method.name):
            declared = getattr(sc.SparseOps, method.name, None) or KERNELS[method.name]
            assert (
                inspect.getfullargspec(inspect.unwrap(getattr(TorchBackend, method.name))).args[1:]
                == (inspect.getfullargspec(declared).args[1:])
            )


@pytest.fixture
def doubled():
    """A primitive of which nothing but its record knows."""
    primitive = Primitive(
        "doubled",
        ranks=(1,),
        operand_shapes=lambda values, a: ((a.nnz,),),
        core_shape=lambda values, a: (a.nnz,),
        kernel=lambda context, values, a: 2 * values,
        method=Method("csr_doubled"),
        derivative=Derivative("linear", (lambda context, grad, values, a: context.call(primitive, grad, a),)),
    )
    yield lambda a: a._pattern.context.call(primitive, a.values, a._pattern)
    del PRIMITIVES["doubled"]


def test_a_new_record_is_batched_differentiated_and_traced(doubled):
    a, values = sc.eye(2, backend="torch"), torch.tensor([[1.0, 2.0], [3.0, 4.0]])

    def function(values):
        return doubled(a.with_values(values))

    assert function(values).tolist() == [[2, 4], [6, 8]]
    assert torch.func.jacrev(function)(values[0]).tolist() == torch.func.jacfwd(function)(values[0]).tolist()
    assert torch.func.jacrev(function)(values[0]).tolist() == [[2, 0], [0, 2]]
    assert torch.fx.experimental.proxy_tensor.make_fx(function)(values)(-values).tolist() == [[-2, -4], [-6, -8]]


def test_a_new_records_method_is_found_and_checked(doubled):
    class Tripling(ScipyBackend):
        def csr_doubled(self, handle, values):
            return 3 * values

    assert doubled(sc.eye(1, backend=Tripling())).tolist() == [3]
    with pytest.raises(sc.BackendError, match=r"csr_doubled.*is 3.0, not 2.0"):
        doubled(sc.eye(1, backend=sc.checked(Tripling())))
    assert doubled(sc.diag(np.ones((2, 1)), backend=sc.checked("scipy"))).tolist() == [[2], [2]]
