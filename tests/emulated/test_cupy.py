"""What the conformance suite cannot see of `CupyBackend`: the current device, copies, waits and CUDA graphs."""

import copy
import gc
import io
import itertools
import operator
import pickle
import re
from functools import partial

import numpy as np
import pytest
from emulated.cupy_stand_in import cupy
from emulated.cupy_stand_in.cuda import machine
from emulated.host import HOST
from emulated.on_cupy import CUSPARSE, NATIVE, stand_ins  # noqa: F401
from support import ROOT

import sparsecore as sc
from sparsecore import linalg

ROUTES = pytest.mark.parametrize("backend", [CUSPARSE, NATIVE], ids=["cusparse", "native"])


class Operands:
    """A positive definite `A`, a `B` with duplicates in unsorted rows, and dense operands, on one device."""

    def __init__(self, backend, device=None):
        self.on = on = {"backend": backend, "device": device}
        self.ops = sc.get_backend(backend) if isinstance(backend, str) else backend
        self.A = sc.diags([-1.0, 4.0, -1.0], [-1, 0, 1], (4, 4), **on)
        self.B = sc.CsrTensor.from_csr([0, 3, 3, 4, 5], [2, 0, 2, 1, 3], [1.0, -2.0, 3.0, 4.0, 5.0], (4, 4), **on)
        self.x, self.X = self.array(np.arange(1.0, 5.0)), self.array(np.arange(16.0).reshape(4, 4))
        self.two, self.rows = self.array(2.0), self.array([3, 0, 0, 1])
        self.D = sc.StructuredTensor.from_diagonal(self.x, backend=backend)
        self.assembler = sc.Assembler(self.rows, self.rows, (4, 4), backend=backend)
        self.plan = self.A.add_prepare(self.B)

    def array(self, numbers):
        return self.ops.from_host(np.asarray(numbers), self.on["device"])

    def on_host(self, result):
        if isinstance(result, tuple):
            return [self.on_host(part) for part in result]
        if isinstance(result, sc.CsrTensor | sc.StructuredTensor):
            result = result.to_dense()
        return result if isinstance(result, bool) else np.round(1.0 * self.ops.to_host(result), 6).tolist()


def reloaded(o):
    file = io.BytesIO()
    sc.save(file, o.B, format="mtx")
    return sc.load(io.BytesIO(file.getvalue()), format="mtx", **o.on)


# By the words that docs/gpu.md has for them.
NEVER_WAIT = {
    "products with a dense operand": lambda o: (o.B @ o.X, o.B @ o.x, o.X @ o.B, o.B.transpose_matmul(o.X)),
    "`sampled_matmul`": lambda o: o.B.sampled_matmul(o.X, o.X),
    "planned sums": lambda o: (o.A.add_scaled(o.B, o.two, 3, plan=o.plan) * o.x).T @ o.X,
    "scaling": lambda o: (o.B * 2, o.B * o.two, o.B / 2, -o.B, o.B * o.X, o.B * o.x, o.D @ o.B, o.B @ o.D),
    "transposes": lambda o: (o.B.T, o.B.H, o.B.conj()),
    "`gather`": lambda o: o.B.gather(o.X),
    "`to_dense`": lambda o: (o.B.to_dense(), o.B.to_dense("F")),
}
WAIT_WITH_CUSPARSE = {
    "the masked product": lambda o: o.B.sampled_sparse_matmul(o.A, o.B),
    "`softmax`": lambda o: o.B.softmax(),
    "min and max aggregation": lambda o: o.B.matmul(o.X, reduce="max"),
}
ALWAYS_WAIT = {
    "constructors": lambda o: sc.CsrTensor.from_dense(o.X, backend=o.ops),
    "indexing": lambda o: o.B[o.rows],
    "stacking": lambda o: sc.hstack([o.A, o.B]),
    "sums and products of two matrices": lambda o: o.A @ o.B,
    "comparisons": lambda o: o.B > 0,
    "`nonzero`": lambda o: o.B.nonzero(),
    "`without_zeros`": lambda o: o.B.without_zeros(),
    "`map`": lambda o: o.B.map(lambda values: values * values),
    "`sum(axis)`": lambda o: o.B.sum(0),
    "`coalesce`": lambda o: o.B.coalesce(),
    "`Assembler`": lambda o: o.assembler.assemble(o.x),
    "solves": lambda o: linalg.solve(o.A, o.X, linalg.CG()),
}
THE_REST = {
    "a 0-D coefficient": lambda o: o.A.add_scaled(o.B, o.two, o.two),
    "arithmetic": lambda o: (o.A + o.B, o.A - o.B, 0 - o.B, o.A * o.B, o.B / o.x, abs(o.B), o.B**2, o.B * 1j),
    "in place": lambda o: operator.imul(o.B.copy(), 2).mul_nnz_(o.B.values),
    "functions": lambda o: (o.B.sign(), o.A.maximum(o.B), o.B.minimum(0), o.B.real, o.B.imag, abs(o.B).sqrt().log1p()),
    "totals": lambda o: (
        o.B.sum(),
        o.B.mean(),
        o.B.mean(1),
        o.B.count_nonzero(0),
        o.B.norm(),
        o.B.norm(1),
        o.B.trace(),
    ),
    "extremes": lambda o: (o.B.max(), o.B.min(0), o.B.argmax(), o.B.argmin(1), o.B.reduce("mean", 1)),
    "mean aggregation": lambda o: o.B.matmul(o.X, reduce="mean"),
    "selection": lambda o: (o.B.tril(), o.B.diagonal(1), o.B.with_diagonal(o.x), o.B[1:, ::-1], o.B[0, 2], o.B[:, 2]),
    "points": lambda o: o.B[o.rows, o.rows],
    "equality": lambda o: (o.A == o.B, o.B.coalesce() == o.B, o.B != 0, o.D.conj() == o.D),
    "export": lambda o: (o.B.to_coo(), o.B.to_csc(), o.B.indptr, o.B.toarray(), o.B.astype("float32")),
    "copies": lambda o: (copy.deepcopy(o.B), pickle.loads(pickle.dumps(o.B)), reloaded(o), copy.deepcopy(o.D)),
    "another backend": lambda o: o.B.to_backend("scipy").to_backend(o.ops, device=o.B.device),
    "formats": lambda o: (
        sc.CsrTensor.from_coo(o.rows, o.rows, o.rows, (4, 4), operation="conjugate_transpose", **o.on),
        sc.CsrTensor.from_coo([1, 2], [2, 1], o.array([1j, 2]), (2, 2), index_base=1, dtype="complex64", **o.on),
        sc.CsrTensor.from_csc(*o.B.to_csc(), (4, 4), **o.on),
        sc.CsrTensor.from_bsr([0, 1], [0], o.X[None], (4, 4), "F", **o.on),
        sc.CsrTensor.from_ell([[0, 1, -1, 2]] * 4, o.X, (4, 4), **o.on),
        sc.CsrTensor.from_data(o.B.to_data(1), **o.on),
        sc.CsrTensor.from_native(o.B.to_native("coo"), **o.on),
        sc.CsrTensor.from_native(o.B.to_native(), **o.on),
        sc.CsrTensor.from_dense(o.array([[1, 0]]), dtype="float32", **o.on),
    ),
    "builders": lambda o: (
        sc.eye(3, k=1, **o.on),
        sc.diags([o.x, 2], [0, 1], **o.on),
        sc.random(3, 3, 0.5, rng=0, **o.on),
        sc.kron(o.B, o.X),
        sc.bmat([[o.A, None], [o.X, o.B]]),
        sc.block_diag(iter([o.A, o.B])),
        sc.spmm(o.rows, o.rows, o.x, (4, 4), o.X, return_num_nonzero=True),
        o.assembler.slots,
    ),
    "a structured tensor's dense form": lambda o: o.D.to_dense(),
    "structured tensors": lambda o: (o.D.to_csr(), o.D.accumulate_tangent(o.D), o.D.permute_logical((1, 0))),
    "einsum": lambda o: (
        sc.einsum("ij,jk,->ik", o.D, o.X, 2),
        sc.einsum("ii,ij", o.X, o.D),
        sc.einsum("i,i", o.rows, o.x),
    ),
    "iterative solves": lambda o: (
        linalg.solve(o.A + o.B.tril(), o.x, linalg.BiCGStab()),
        linalg.factorize(o.A, linalg.CG(preconditioner=None)).solve(o.x),
        linalg.CG().factorize(o.A)(o.X, False),
    ),
}
OPERATIONS = NEVER_WAIT | WAIT_WITH_CUSPARSE | ALWAYS_WAIT | THE_REST


@ROUTES
@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_selects_the_device_of_its_operands(backend, name):
    here, there = Operands("scipy"), Operands(backend, 1)
    result = OPERATIONS[name](there)
    assert there.on_host(result) == here.on_host(OPERATIONS[name](here))
    assert all(
        part.device.id == 1 for part in (result if isinstance(result, tuple) else [result]) if hasattr(part, "device")
    )
    assert cupy.cuda.runtime.getDevice() == 0


def test_the_default_device_is_the_users_current_one():
    assert Operands(CUSPARSE, 1).A.to_device("cuda").device.id == 0


def waits_of(work):
    before = machine.waits
    work()
    return machine.waits - before


@ROUTES
@pytest.mark.parametrize("name", NEVER_WAIT | WAIT_WITH_CUSPARSE | ALWAYS_WAIT)
def test_the_docs_say_what_waits_once_plans_exist(backend, name):
    operands, page = Operands(backend), (ROOT / "docs/gpu.md").read_text()
    (when,) = re.findall(rf"^\| ([^|]*) \| (?:.*[,;] )?{re.escape(name)}(?:[,;] .*)? \|$", page, re.MULTILINE)
    expected = {"never": False, "always": True, 'on the `"cusparse"` route': backend is CUSPARSE}[when]
    OPERATIONS[name](operands)
    assert bool(waits_of(lambda: OPERATIONS[name](operands))) == expected


@pytest.mark.parametrize("solver", [linalg.CG, linalg.BiCGStab])
def test_an_iterative_solve_does_not_wait_on_each_step(solver):
    a, b = sc.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (400, 400), backend=CUSPARSE), cupy.ones(400)
    factors = linalg.factorize(a, solver())
    start = HOST.cusparse_counters()["products"]
    waits = waits_of(lambda: factors.solve(b))
    assert 0 < waits < (HOST.cusparse_counters()["products"] - start) / 4


# Copies between devices. The stand-in refuses one that is not ordered after its source's stream.


@pytest.mark.parametrize("step", [1, 2, -1], ids=["packed", "strided", "reversed"])
@pytest.mark.parametrize(
    "move",
    [
        lambda v: sc.diag(v, backend=CUSPARSE).to_device(1).values,
        lambda v: sc.diag(v, backend=CUSPARSE, device="cuda:1").values,
        lambda v: sc.diag(v, backend=CUSPARSE).to_backend(NATIVE, device=1).values,
        lambda v: sc.einsum("ii->i", sc.StructuredTensor.from_diagonal(v).set_preferred_compute_device(1)).payload,
        lambda v: sc.StructuredTensor.from_diagonal(v).to_memory_space_async(sc.MemorySpace.gpu(1)).payload,
        lambda v: CUSPARSE.xp.asarray(v, device=cupy.cuda.Device(1)),
    ],
    ids=["to_device", "constructor", "to_backend", "einsum", "memory space", "asarray"],
)
def test_a_copy_to_another_device_is_ordered_and_follows_strides(move, step):
    with cupy.cuda.Stream(non_blocking=True):
        moved = move((cupy.arange(6.0) + 1)[::step])
    assert (moved.device.id, moved.tolist()) == (1, [1, 2, 3, 4, 5, 6][::step])


def test_the_source_of_a_copy_is_not_overwritten_before_the_copy_ends():
    sc.StructuredTensor.from_diagonal(cupy.ones(2)).to_memory_space_async(sc.MemorySpace.gpu(1))
    assert cupy.cuda.get_current_stream(0)._is_after(cupy.cuda.get_current_stream(1))


def test_a_payload_goes_between_all_memory_spaces():
    spaces = sc.MemorySpace.main(), sc.MemorySpace.pinned(), sc.MemorySpace.gpu(0), sc.MemorySpace.gpu(1)
    for numbers in (np.arange(6.0).reshape(2, 3), np.array(2j), np.ones((0, 2))):
        start = sc.StructuredTensor.from_dense(numbers, backend="cupy").permute_logical(range(numbers.ndim)[::-1])
        for first, second in itertools.product(spaces, repeat=2):
            moved = start.to_memory_space_async(first).to_memory_space_async(second)
            assert not numbers.size or start.backend.memory_space(moved.payload) == second
            assert moved.payload.tolist() == numbers.T.tolist()


def test_asking_after_a_copy_does_not_wait_for_it():
    moved = sc.StructuredTensor.from_diagonal(cupy.ones(2)).to_memory_space_async(sc.MemorySpace.pinned())
    assert waits_of(lambda: (repr(moved), moved.is_ready(), moved.memory_space, copy.copy(moved))) == 0
    assert not moved.is_ready()


# CUDA graphs


def captured(work):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        try:
            return work()
        finally:
            stream.end_capture()


def test_a_workspace_that_a_graph_points_to_lasts_as_long_as_the_matrix():
    gc.collect()
    start = HOST.cusparse_counters()["descriptors"]
    a, x = sc.eye(2, backend=CUSPARSE), cupy.ones((2, 2))
    a @ x
    (workspace,) = [array for array in CUSPARSE.csr_held_arrays(a.handle) if array.dtype == np.uint8]
    assert captured(partial(operator.matmul, a, x)).tolist() == x.tolist()
    for width in range(2, 20):
        a @ cupy.ones((2, width))
    assert any(array is workspace for array in CUSPARSE.csr_held_arrays(a.handle))
    del a
    assert HOST.cusparse_counters()["descriptors"] == start


@pytest.mark.parametrize("product", [sc.CsrTensor.matmul, sc.CsrTensor.transpose_matmul])
def test_release_plans_frees_nothing_that_a_captured_product_points_to(product):
    a, x = sc.diags([1.0, 2.0], [0, 1], (2, 2), backend=CUSPARSE), cupy.ones((2, 2))
    product(a, x), a.release_plans()
    assert a.plan_nbytes == 0
    product(a, x), captured(partial(product, a, x))
    held = list(CUSPARSE.csr_held_arrays(a.handle))
    a.release_plans()
    assert list(map(id, CUSPARSE.csr_held_arrays(a.handle))) == list(map(id, held))


def test_a_capture_refuses_a_product_that_has_not_been_prepared():
    a = sc.eye(2, backend=CUSPARSE)
    for x in (cupy.ones((2, 2)), cupy.ones((2, 3))):
        with pytest.raises(sc.UnsupportedError, match="once before the capture"):
            captured(partial(operator.matmul, a, x))
        assert (a @ x).tolist() == x.tolist()
