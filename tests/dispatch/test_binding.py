"""A call is bound once, and whatever can change between calls is still noticed."""

import gc
import sys
import weakref

import numpy as np
import pytest
import torch
from support import assert_same, random_tensor, summed

import sparsecore as sc
from sparsecore.extensions import PRIMITIVES
from sparsecore_backends import ScipyBackend, TorchBackend

DENSE = [[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]]
CALLS = {
    "matmul": (15, lambda a, x: a @ x),
    "transpose_matmul": (25, lambda a, x: a.transpose_matmul(x)),
    "sampled_matmul": (25, lambda a, x: a.sampled_matmul(x, x.T)),
    "softmax": (25, lambda a, x: a.softmax()),
}


def our_calls(work):
    names = []

    def count(frame, event, argument):
        if event == "call" and frame.f_globals["__name__"].startswith("sparsecore"):
            names.append(frame.f_code.co_qualname)

    sys.setprofile(count)
    try:
        work()
    finally:
        sys.setprofile(None)
    return names


@pytest.mark.parametrize("name", CALLS)
def test_a_repeated_call_on_torch_takes_a_short_route(name):
    most, call = CALLS[name]
    a, x = sc.random(100, 100, 0.05, rng=0, backend="torch"), torch.ones(100, 16)
    call(a, x)
    names = our_calls(lambda: call(a, x))
    assert 0 < len(names) <= most, names


@pytest.fixture
def bound():
    """A matrix and an operand whose product has been bound."""
    a, x = sc.CsrTensor.from_dense(torch.tensor(DENSE)), torch.arange(6.0).reshape(3, 2)
    assert (a @ x).tolist() == [[8, 11], [6, 9]]
    return a, x


def test_another_shape_is_refused_after_a_bound_call(bound):
    a, x = bound
    with pytest.raises(sc.ShapeError, match="needs 3 rows"):
        a @ x[:2]
    a.values.resize_(2)
    with pytest.raises(sc.ShapeError, match="resized in place"):
        a @ x


@pytest.mark.parametrize("which", ["values", "operand"])
def test_shrunken_storage_is_refused_after_a_bound_call(bound, which):
    a, x = bound[0].with_values(bound[0].values.clone()), bound[1]
    a @ x
    (a.values if which == "values" else x).untyped_storage().resize_(4)
    with pytest.raises(sc.ShapeError, match="storage resized"):
        a @ x


@pytest.mark.parametrize(
    "like",
    [
        lambda x: x.T.contiguous().T,
        lambda x: x[:1].expand(3, 2),
        lambda x: torch.cat([x, x], 1)[:, 1:3],
        lambda x: x._neg_view(),
        lambda x: torch._efficientzerotensor(x.shape),
        lambda x: torch.frombuffer(bytearray(b"\0" + x.numpy().tobytes()), dtype=x.dtype, offset=1).reshape(x.shape),
        lambda x: x.double(),
        lambda x: x.int(),
    ],
)
def test_another_layout_or_dtype_is_read_rightly_after_a_bound_call(bound, like):
    a, x = bound[0], like(bound[1])
    assert (a @ x).tolist() == (np.array(DENSE) @ np.array((x + torch.zeros(3, 2)).tolist())).tolist()


def test_a_sparse_or_foreign_operand_is_refused_after_a_bound_call(bound):
    a, x = bound
    with pytest.raises(sc.DTypeError, match="dense tensor"):
        a @ x.to_sparse()
    with pytest.raises(sc.BackendError, match="torch"):
        a @ x.numpy()
    with pytest.raises(sc.DeviceError, match="meta"):
        a @ x.to("meta")


def test_autograd_transforms_and_autocast_are_honoured_after_a_bound_call(bound):
    a, x = bound
    with torch.autocast("cpu", torch.bfloat16):
        assert (a @ x).dtype == torch.bfloat16
    assert torch.func.jvp(lambda x: a @ x, (x,), (torch.ones(3, 2),))[1].tolist() == [[3, 3], [3, 3]]
    assert torch.vmap(lambda x: a @ x)(torch.stack([x, -x]))[1].tolist() == [[-8, -11], [-6, -9]]
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(x, torch.ones(3, 2))
        assert torch.autograd.forward_ad.unpack_dual(a @ dual).tangent.tolist() == [[3, 3], [3, 3]]
    assert torch.fx.experimental.proxy_tensor.make_fx(lambda x: a @ x)(x)(-x).tolist() == [[-8, -11], [-6, -9]]
    x.requires_grad_()
    with torch.no_grad():
        assert not (a @ x).requires_grad
    (a @ x).sum().backward()
    assert x.grad.tolist() == [[1, 1], [3, 3], [2, 2]]


def test_an_autocast_hook_in_front_of_an_inherited_form_is_called():
    class Halving(TorchBackend):
        def autocast(self, operand):
            return operand.half()

    a = sc.eye(2, backend=Halving())
    assert [(a @ torch.ones(2, 2)).dtype for _ in range(2)] == [torch.float16] * 2


def test_a_backend_is_asked_to_bind_once_for_each_form():
    asked = []

    class Counting(ScipyBackend):
        def bind(self, method, /, *args):
            asked.append((method, args[-2].shape if method == "csr_matmul" else None))
            return super().bind(method, *args)

    a = random_tensor(0, (4, 4), 9, backend=Counting())
    for width in (2, 3, 2, 3):
        assert_same(a @ np.ones((4, width)), summed(a) @ np.ones((4, width)))
    assert [shape for method, shape in asked if method == "csr_matmul"] == [(4, 2), (4, 3)]


@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_bound_calls_are_few_and_keep_neither_the_pattern_nor_an_operand(backend):
    a = sc.random(30, 30, 0.2, rng=0, backend=backend)
    gc.disable()
    try:
        for width in range(1, 100):
            x = a.backend.xp.ones((30, width), dtype=a.dtype)
            for _, call in CALLS.values():
                call(a, x)
        assert len(a.handle.calls) <= 64
        operand, pattern = weakref.ref(x), weakref.ref(a.handle)
        del x
        assert operand() is None
        del a
        assert pattern() is None
    finally:
        gc.enable()


def test_a_call_that_could_not_be_recorded_does_not_stop_later_ones_from_it(bound):
    with torch.inference_mode():
        unrecorded = torch.ones(3, requires_grad=True)
    bound[0] @ unrecorded
    x = torch.ones(3, requires_grad=True)
    (bound[0] @ x).sum().backward()
    assert x.grad.tolist() == [1, 3, 2]


def test_the_default_dtype_is_read_on_each_call(bound):
    mask, integers = bound[0] > 0, torch.ones(3, 3, dtype=torch.int64)
    assert mask.sampled_matmul(integers[:2], integers).dtype == torch.float32
    torch.set_default_dtype(torch.float64)
    try:
        assert mask.sampled_matmul(integers[:2], integers).dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("method", ["csr_softmax", "csr_transpose_with_permutation", "csr_indices", "csr_matmul"])
def test_an_override_is_called_though_its_class_has_a_bind_too(method):
    calls = []
    members = {
        "bind": lambda self, name, *args: TorchBackend.bind(self, name, *args),
        method: lambda self, handle, *args: calls.append(1) or getattr(TorchBackend, method)(self, handle, *args),
    }
    a = sc.eye(2, backend=type("Overriding", (TorchBackend,), members)())
    a.softmax(), a.T, a.indices, a @ torch.ones(2, 2)
    assert calls


def test_an_index_of_another_dtype_is_another_form():
    class Typed(ScipyBackend):
        def bind(self, method, /, *args):
            dtype = args[1].dtype if method == "take_entries" else None
            return None if dtype is None else lambda values, index: values[index.view(dtype)]

    context, values = sc.eye(2, backend=Typed())._pattern.context, np.array([1.0, 2, 3])
    for dtype in (np.int32, np.int64):
        assert context.call(PRIMITIVES["take_entries"], values, np.array([2, 1], dtype), 3).tolist() == [3, 2]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.complex64])
@pytest.mark.parametrize("has_duplicates", [True, False])
def test_a_small_matrix_is_one_kernel_call_with_the_bits_of_the_recorded_route(monkeypatch, dtype, has_duplicates):
    generator = torch.Generator().manual_seed(0)
    keys = torch.randperm(400, generator=generator)[:60] % (12 if has_duplicates else 400)
    values = torch.randn(60, dtype=dtype, generator=generator)
    values[0] = -0.0
    arguments = keys // 20, (keys % 20).int()
    expected = sc.CsrTensor.from_coo(*arguments, values.clone().requires_grad_(), (20, 20))
    monkeypatch.setattr("sparsecore._csr.converting.formats.remapped", None)
    found = sc.CsrTensor.from_coo(*arguments, values, (20, 20))
    assert found.values.numpy().tobytes() == expected.values.detach().numpy().tobytes()
    assert (found.indptr.tolist(), found.indices.tolist()) == (expected.indptr.tolist(), expected.indices.tolist())


@pytest.mark.parametrize("bad", [-1, 20, 2**40])
def test_a_small_matrix_with_a_cell_outside_is_refused_by_name(bad):
    good, wrong = torch.arange(20), torch.tensor([*range(19), bad])
    with pytest.raises(sc.FormatError, match=rf"cols\[19\] is {bad}, outside 20 columns"):
        sc.CsrTensor.from_coo(good, wrong, None, (20, 20))
    with pytest.raises(sc.FormatError, match=rf"rows\[19\] is {bad}, outside 20 rows"):
        sc.CsrTensor.from_coo(wrong, good, None, (20, 20))
