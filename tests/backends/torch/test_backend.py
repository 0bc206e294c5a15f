"""Tensors in and out, half precision, `CsrParameter`, and life beside the rest of torch."""

import copy
import gc
import io
import pickle
import weakref

import numpy as np
import pytest
import torch
from support import assert_same, run_python
from torch.testing import assert_close
from torch_operations import INDICES, INDPTR, ROWS, T, dense, operands, pattern

import sparsecore as sc
from sparsecore.nn import CsrParameter
from sparsecore_backends._torch.backend import _CPU_KERNELS

pytestmark = pytest.mark.filterwarnings("ignore:Sparse .*:UserWarning")


def test_the_backend_follows_the_arrays_and_lists_take_the_default_dtype():
    assert T.from_coo(torch.tensor([0]), [0], [1.5], (1, 1)).dtype == sc.eye(1, backend="torch").dtype == torch.float32
    assert T.from_dense(np.eye(2), backend="torch").dtype == torch.float64
    with pytest.raises(sc.DTypeError, match="16777217 would be rounded"):
        T.from_dense(torch.tensor([[2**24 + 1]]))


def test_kernels_see_the_tensors_own_memory_and_thread_count():
    x = torch.ones(50, 3, 8)[:, 1]
    assert _CPU_KERNELS.enter(x).ctypes.data == x.data_ptr()
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        assert _CPU_KERNELS.team.size(10**9) == 1
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_accumulates_in_float32_forward_and_backward(dtype):
    values, x = torch.ones(4096, dtype=dtype), torch.ones(1, 2, dtype=dtype, requires_grad=True)
    result = T.from_csr([0, 4096], [0] * 4096, values, (1, 1)) @ x
    result.sum().backward()
    assert result.tolist() == x.grad.tolist() == [[4096, 4096]]


def test_autocast_gives_products_the_dtype_of_torch_matmul():
    values, x = (operand.requires_grad_() for operand in operands(torch.float32))
    a = pattern().with_values(values)
    with torch.autocast("cpu"):
        results = [a @ x, x @ a, a.sampled_matmul(x, x), a.astype("float64") @ x.double(), a + a]
    assert [r.dtype for r in results] == [torch.bfloat16] * 3 + [torch.float64, torch.float32]
    results[0].sum().backward()
    assert_close(x.grad, dense(values).T @ torch.ones(4, 4), rtol=0.02, atol=0.02)


@pytest.mark.parametrize(
    "convert",
    [torch.Tensor.to_sparse, torch.Tensor.to_sparse_csr, torch.Tensor.to_sparse_csc, lambda x: x.to_sparse_bsr((2, 2))],
)
def test_from_native_takes_each_layout_and_to_native_gives_csr(convert):
    x = dense(operands()[0])
    a = T.from_native(convert(x))
    assert_close(a.to_dense(), x)
    assert_close(a.to_native().to_dense(), x)


def test_from_native_sums_an_uncoalesced_tensor_and_keeps_its_gradient():
    values = torch.tensor([1.0, 2.0], requires_grad=True)
    a = T.from_native(torch.sparse_coo_tensor([[0, 0], [1, 1]], values, (1, 2)))
    (a @ torch.tensor([5.0, 7.0])).backward()
    assert (a.values.tolist(), values.grad.tolist(), a.to_native().requires_grad) == ([3], [7, 7], False)


def test_writing_an_index_tensor_changes_nothing():
    a = pattern()
    a.indices.fill_(10**6), a.indptr.fill_(-5), a.to_coo()[0].fill_(99)
    assert_same(a.T.T, pattern().T.T)
    assert (a.indptr.tolist(), a.indices.tolist(), a.to_coo()[0].tolist()) == (INDPTR, INDICES, ROWS)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: a @ np.ones(4), sc.BackendError, "numpy.ndarray"),
        (lambda a: sc.eye(4) @ torch.ones(4), sc.BackendError, "torch.Tensor"),
        (lambda a: a + sc.eye(4), sc.BackendError, "to_backend"),
        (lambda a: T.from_dense(torch.eye(2), backend="numpy"), sc.BackendError, "torch.Tensor"),
        (lambda a: a @ torch.ones(4, device="meta"), sc.DeviceError, "cpu but rhs is on meta"),
        (
            lambda a: T.from_coo(torch.zeros(1, dtype=int), [0], torch.ones(1, device="meta"), (1, 1)),
            sc.DeviceError,
            "meta",
        ),
        (lambda a: a @ torch.eye(4).to_sparse(), sc.DTypeError, "from_native"),
        (lambda a: T.from_native(torch.eye(4)), sc.DTypeError, "strided"),
        (lambda a: T.from_native(torch.ones(2, 2, 2).to_sparse()), sc.ShapeError, "2-D"),
        (lambda a: CsrParameter(sc.eye(2)), sc.BackendError, "to_backend"),
    ],
)
def test_mixing_is_a_clear_error(call, error, message):
    with pytest.raises(error, match=message):
        call(pattern())


def test_a_pattern_is_freed_without_the_cycle_collector():
    gc.disable()
    try:
        a = pattern()
        (a.T @ a + a).sum(0)
        kept = weakref.ref(a.handle)
        del a
        assert kept() is None
    finally:
        gc.enable()


def saved(thing, **options):
    torch.save(thing, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), **options)


def test_torch_save_round_trips_a_tensor():
    a = pattern().with_values(operands(torch.bfloat16)[0].requires_grad_())
    with torch.serialization.safe_globals([T]):
        for twin in (saved(a), pickle.loads(pickle.dumps(a)), copy.deepcopy(a)):
            assert_same(twin, a)
            assert (twin.dtype, twin.values.requires_grad) == (torch.bfloat16, True)


def test_a_parameter_trains_on_one_pattern():
    weight, (target, x) = CsrParameter(pattern()), operands(torch.float32)
    optimiser, handle = torch.optim.LBFGS(weight.parameters()), weight().handle

    def loss():
        optimiser.zero_grad()
        error = (weight() @ x - dense(target) @ x).square().sum()
        error.backward()
        return error

    optimiser.step(loss)
    assert_close(weight().scatter_add(), dense(target), atol=1e-3, rtol=0)
    assert weight().handle is handle


def test_casts_and_copies_of_a_parameter_leave_the_indices_alone():
    weight = CsrParameter(T.from_coo([0], [70_001], torch.tensor([3.0]), (1, 80_000)))
    for twin in (copy.deepcopy(weight).type(torch.half), saved(weight, weights_only=False).to(torch.float64)):
        assert (twin().indices.tolist(), twin().dtype) == ([70_001], twin.values.dtype)
        twin.values.data += 1
    assert weight.values.tolist() == [3]


def test_loading_a_state_dict_rebuilds_the_pattern_and_spares_the_old_one():
    source, old = torch.nn.Sequential(CsrParameter(pattern())), sc.eye(4, backend="torch")
    target = torch.nn.Sequential(CsrParameter(old))
    parameter = target[0].values
    target.load_state_dict(saved(source.state_dict()))
    assert_same(target[0](), source[0]())
    assert (target[0].values is parameter, old.indices.tolist()) == (True, [0, 1, 2, 3])
    handle = target[0]().handle
    target.load_state_dict(source.state_dict())
    assert target[0]().handle is handle


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"indices": torch.full((7,), 9)}, sc.FormatError),
        ({"indices": torch.zeros(7)}, sc.FormatError),
        ({"values": torch.ones(3)}, sc.FormatError),
        ({"indptr": None}, RuntimeError),
    ],
)
def test_a_bad_state_dict_changes_nothing(change, error):
    weight = CsrParameter(sc.eye(4, backend="torch"))
    state = {
        key: value for key, value in {**CsrParameter(pattern() * 5).state_dict(), **change}.items() if value is not None
    }
    with pytest.raises(error):
        weight.load_state_dict(state)
    assert_same(weight(), sc.eye(4, backend="torch"))


def test_forked_loader_workers_use_it_after_the_parent():
    script = """
        import torch, sparsecore as sc
        torch.set_num_threads(2)
        A, X = sc.eye(50_000, backend="torch"), torch.ones(50_000, 16)
        A @ X
        def collate(batch):
            torch.set_num_threads(1)
            return A[batch], int((A @ X).sum())
        options = {"collate_fn": collate, "num_workers": 2, "multiprocessing_context": "fork"}
        loader = torch.utils.data.DataLoader(range(4), 2, **options)
        print([(rows.indices.tolist(), total) for rows, total in loader], torch.get_num_threads())
    """
    assert run_python(script) == "[([0, 1], 800000), ([2, 3], 800000)] 2"


def test_a_sparse_product_on_a_million_nodes_backpropagates_within_3_gb():
    script = """
        import torch, sparsecore as sc
        torch.manual_seed(0)
        n = 1_000_000
        values, X = torch.rand(4 * n, requires_grad=True), torch.rand(n, 8, requires_grad=True)
        A = sc.CsrTensor.from_coo(*torch.randint(n, (2, 4 * n)), values, (n, n))
        ((A @ A + A.T) @ X).sum().backward()
        assert values.grad.min() > 0
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    """
    assert int(run_python(script)) * 1024 < 3e9


def test_the_other_backends_load_without_torch():
    script = """
        import sys
        sys.modules["torch"] = None
        import sparsecore as sc, sparsecore_backends
        print("torch" in sc.available_backends(), (sc.eye(2) @ sc.eye(2)).nnz)
    """
    assert run_python(script) == "False 2"


def test_training_goes_on_after_loading_another_number_of_entries():
    weight = CsrParameter(pattern())
    earlier = weight().sum()
    weight.load_state_dict(CsrParameter(sc.eye(4, backend="torch")).state_dict())
    weight().sum().backward()
    assert (earlier.item(), weight.values.grad.tolist()) == (7, [1] * 4)


def test_from_native_refuses_what_torch_would_differentiate_wrongly():
    with pytest.raises(sc.FormatError, match="from_csr"):
        T.from_native(torch.sparse_csr_tensor([0, 3], [2, 0, 1], torch.ones(3, requires_grad=True), (1, 3)))


def test_conj_has_a_rule_under_vmap():
    a, values = sc.eye(2, backend="torch"), torch.tensor([[1j, 2], [3, 4j]])
    assert torch.vmap(lambda one: a.with_values(one).conj().values)(values).tolist() == [[-1j, 2], [3, -4j]]


@pytest.mark.parametrize(
    "join",
    [
        lambda a: sc.vstack([a, a]),
        lambda a: sc.block_diag([a, a]),
        lambda a: sc.diags([a.values, a.values[1:]], [0, 1]),
        lambda a: a.with_values(a.values.expand(3, 2)).toarray(),
    ],
)
def test_one_half_precision_is_joined_under_autocast_to_the_other(join):
    with torch.autocast("cpu", torch.bfloat16):
        assert join(sc.eye(2, backend="torch", dtype="float16")).dtype == torch.float16


@pytest.mark.parametrize("backend", ["numpy", "scipy", "torch"])
def test_a_complex_infinity_is_summed_without_nan(backend):
    values = np.array([np.inf, 1, 2], complex)
    a = sc.CsrTensor.from_coo([0, 0, 0], [0, 0, 1], values, (2, 2), sum_duplicates=False, backend=backend)
    sums = a.sum(), a.sum(0)[0], a.sum(1)[0], a.coalesce().values[0], a.trace(), a.toarray()[0, 0]
    assert [complex(total) for total in sums] == [np.inf] * 6
