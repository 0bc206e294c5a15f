"""Backends as strangers wrote them against the released Protocols and base classes."""

import functools

import numpy as np
import torch
from bare_backend import Bare

import sparsecore as sc
from sparsecore.extensions import tangent
from sparsecore_backends import ArrayApiOps, ScipyBackend, TorchBackend


def untidy(backend):
    return sc.CsrTensor.from_csr([0, 3, 4], [1, 0, 1, 0], [1.0, 2.0, 3.0, 4.0], (2, 2), backend=backend)


def test_a_subclass_with_handles_of_its_own():
    class Own(Bare, ArrayApiOps):
        csr_sort_coordinates = csr_held_arrays = csr_release_plans = None

    a = untidy(Own())
    assert (a.sum(1).tolist(), a.is_canonical, a.coalesce().values.tolist()) == ([6, 4], False, [2, 4, 4])


def test_a_wrapper_is_not_bypassed_by_the_hooks_that_it_forwards():
    class Wrapper:
        def __getattr__(self, name):
            return getattr(sc.get_backend("scipy"), name)

    assert sc.extensions.capabilities_of("scipy").offers("csr_take_rows")
    assert not sc.extensions.capabilities_of(Wrapper()).offers("csr_take_rows")


def test_coalesce_uses_an_overridden_sort():
    calls = []

    class Counting(ScipyBackend):
        def csr_sort_coordinates(self, *args):
            calls.append(args)
            return super().csr_sort_coordinates(*args)

    assert untidy(Counting()).coalesce().values.tolist() == [2, 4, 4]
    assert len(calls) == 1


def test_a_hook_whose_decorator_supplies_an_argument_is_found():
    def with_stream(method):
        return functools.wraps(method)(lambda self, *args: method(self, "stream", *args))

    class Queued(ScipyBackend):
        @with_stream
        def synchronize(self, stream, device):
            pass

    assert sc.extensions.capabilities_of(Queued()).offers("synchronize")


def test_an_autodiff_hook_may_call_a_primitives_kernel():
    class Direct(ScipyBackend):
        def differentiate(self, context, primitive, /, *args):
            return primitive.kernel(context, *args)

    assert (untidy(Direct()).T @ np.ones(2)).tolist() == [6, 4]


def test_the_public_tangent_can_be_differentiated_again():
    class Forward(torch.autograd.Function):
        @staticmethod
        def forward(call, *operands):
            return call.primitive.run(call.args[0], *operands, *call.args[1:]).clone()

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.call = inputs[0]
            ctx.save_for_forward(*inputs[1:], output)

        @staticmethod
        def jvp(ctx, _, *tangents):
            (context, *rest), (*operands, output) = ctx.call.args, ctx.saved_tensors
            return tangent(context, ctx.call.primitive, tangents, (*operands, *rest), output)

    class Call:
        def __init__(self, primitive, *args):
            self.primitive, self.args = primitive, args

    class Own(TorchBackend):
        def differentiate(self, context, primitive, /, *args):
            count = len(primitive.ranks)
            return Forward.apply(Call(primitive, context, *args[count:]), *args[:count])

    a, ones = sc.eye(2, backend=Own()), torch.ones(2)

    def slope(values):
        return torch.func.jvp(lambda v: a.with_values(v) @ v, (values,), (ones,))[1]

    assert torch.func.jvp(slope, (torch.tensor([1.0, 2.0]),), (ones,))[1].tolist() == [2, 2]
