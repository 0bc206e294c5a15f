"""What only a GPU can show. `make gpu-check` runs these, and refuses to start without one."""

import contextlib
import itertools
import pickle

import numpy as np
import pytest
import torch
from gpu_workout import compare, on_host, operations
from hardware import routes

import sparsecore as sc

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
    pytest.mark.filterwarnings("ignore:Sparse .*:UserWarning"),
]


@pytest.fixture(params=routes.NAMES)
def backend(request):
    return getattr(routes, request.param)


@contextlib.contextmanager
def busy_stream(backend):
    """Enter a new stream with a second's work queued, which the default stream does not wait for."""
    stream = torch.cuda.Stream()
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.cuda.stream(stream))
        if backend.name == "cupy":
            import cupy

            stack.enter_context(cupy.cuda.Stream.from_external(stream))

        def delay():
            torch.cuda._sleep(2 * 10**9)

        yield stream, delay


def test_every_dtype(backend):
    for dtype in backend.dtypes:
        compare(backend, dtype, "cuda:0")


def test_products_queue_on_the_current_stream_and_do_not_wait(backend):
    a = sc.CsrTensor.from_csr([0, 600], np.arange(600) % 2, None, (1, 2), backend=backend, device="cuda:0")
    with busy_stream(backend) as (stream, delay):
        x, plan = backend.xp.zeros((2, 4), dtype=a.dtype, device=a.device), a.add_prepare(a)

        def work():
            return a @ x, a @ x[:, 0], a.transpose_matmul(x[:1]), a.sampled_matmul(x[:1], x.T).values

        # Twice, so that plans, kernels and the allocator's blocks all exist.
        for _ in range(2):
            x[...] = 0
            work(), a.add_scaled(a, 1, 1, plan=plan)
        delay()
        x[...] = 1
        results = work()
        a.add_scaled(a, 1, 1, plan=plan)
        assert not stream.query()
        assert [set(backend.to_host(result).flat) for result in results] == [{600}, {600}, {300}, {4}]


def test_results_repeat_bit_for_bit(backend):
    for name, run in operations(backend, "float32", "cuda:0", lambda rng, shape: rng.normal(size=shape)).items():
        assert len({on_host(backend, run()).tobytes() for _ in range(5)}) == 1, name


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_device_that_is_not_the_current_one(backend):
    compare(backend, "float32", "cuda:1")
    a = sc.eye(2, backend=backend, device="cuda:0").to_device("cuda:1")
    assert backend.to_host(a.to_dense()).tolist() == [[1, 0], [0, 1]]
    with pytest.raises(sc.DeviceError):
        a @ backend.from_host(np.ones(2), "cuda:0")


def test_native_matrices_and_pickles_round_trip(backend):
    a = sc.CsrTensor.from_csr([0, 3, 3], [2, 0, 2], [1.0, 2.0, 3.0], (2, 3), backend=backend, device="cuda:0")
    for copy in (sc.CsrTensor.from_native(a.to_native()), pickle.loads(pickle.dumps(a))):
        assert (copy.backend.name, copy.device) == (backend.name, a.device)
        assert copy.to_scipy().toarray().tolist() == [[2, 0, 4], [0, 0, 0]]


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize("route", ["torch_cusparse", "torch_native"])
def test_gradcheck(route, dtype):
    torch.manual_seed(0)
    a = sc.CsrTensor.from_csr(
        [0, 3, 3, 5], [2, 0, 2, 1, 0], None, (3, 3), backend=getattr(routes, route), device="cuda"
    )

    def chain(values, x):
        b = a.with_values(values)
        scores = (b @ b + b.mT).sampled_matmul(x, x.mT)
        if not dtype.is_complex:
            scores, x = scores.softmax(), b.matmul(x, reduce="max")
        return scores @ b.transpose_matmul(x)

    leaves = [torch.randn(shape, dtype=dtype, device="cuda", requires_grad=True) for shape in ((2, 5), (2, 3, 4))]
    assert torch.autograd.gradcheck(chain, leaves, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(chain, leaves, fast_mode=True)


SPACES = [sc.MemorySpace.main(), sc.MemorySpace.pinned(), sc.MemorySpace.gpu(0)]


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_a_payload_goes_between_all_memory_spaces(library):
    spaces = SPACES + [sc.MemorySpace.gpu(1)] * (torch.cuda.device_count() > 1)
    for numbers in (np.arange(6.0).reshape(2, 3), np.array(2j), np.ones((0, 2))):
        start = sc.StructuredTensor.from_dense(numbers, backend=library, device="cuda:0")
        start = start.permute_logical(range(numbers.ndim)[::-1])
        for first, second in itertools.product(spaces, repeat=2):
            moved = start.to_memory_space_async(first).to_memory_space_async(second)
            assert moved.memory_space == second
            assert not numbers.size or start.backend.memory_space(moved.payload) == second
            assert moved.payload.tolist() == numbers.T.tolist()


@pytest.mark.parametrize("library", ["cupy", "torch"])
@pytest.mark.parametrize(("first", "second"), [(0, 2), (1, 2), (2, 0), (2, 1)])
def test_a_copy_does_not_wait_for_a_busy_stream(library, first, second):
    tensor = sc.StructuredTensor.from_diagonal(np.arange(1e6), backend=library, device="cuda:0")
    tensor = tensor.to_memory_space_async(SPACES[first])
    tensor.wait()
    with busy_stream(tensor.backend) as (_, delay):
        # Once beforehand, as allocating pinned memory waits for the device.
        tensor.to_memory_space_async(SPACES[second]).wait()
        delay()
        moved = tensor.to_memory_space_async(SPACES[second])
        assert not moved.is_ready()
    assert float(sc.einsum("ii", moved).payload) == 999_999 * 500_000
    assert moved.is_ready()


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_einsum_takes_host_payloads_to_the_preferred_gpu(library):
    tensor = sc.StructuredTensor.from_diagonal([1.0, 2.0], backend=library).to_memory_space_async(SPACES[0])
    product = sc.einsum("ij,jk", tensor, tensor.set_preferred_compute_device("cuda:0"))
    assert (product.memory_space, product.payload.tolist()) == (SPACES[2], [1, 4])


def test_gradients_come_back_through_copies():
    payload = torch.ones(2, requires_grad=True)
    tensor = sc.StructuredTensor.from_diagonal(payload)
    for space in (*SPACES[1:], SPACES[0]):
        tensor = tensor.to_memory_space_async(space)
    sc.einsum("ij,ij", tensor, tensor).payload.backward()
    assert payload.grad.tolist() == [2, 2]
