"""Memory spaces and compute devices, as far as they go without a GPU."""

import gc
import pickle
import weakref

import array_api_strict as strict
import numpy as np
import pytest
import torch
from sparsecore_example import StrictBackend

import sparsecore as sc
from sparsecore import MemorySpace, StructuredTensor
from sparsecore_backends._kernels.cuda.copies import QueuedCopy

FIRST, SECOND = strict.Device("device1"), strict.Device("device2")


class Queued(StrictBackend):
    """Like CuPy, it keeps host payloads in NumPy arrays. A copy happens only when somebody waits for it."""

    def memory_space(self, array):
        return MemorySpace.main() if isinstance(array, np.ndarray) else MemorySpace.gpu(0)

    def start_copy(self, array, space):
        staged, done = np.full(array.shape, np.nan), []

        def run():
            staged[...] = array if isinstance(array, np.ndarray) else self.to_host(array)
            done.append(True)

        finish = (lambda host: self.from_host(host, FIRST)) if space.kind == "gpu" else None
        return QueuedCopy(array, staged, lambda: bool(done), run, finish=finish)


def on_its_way():
    tensor = StructuredTensor.from_diagonal([1.0, 2.0], backend=Queued(), device=FIRST)
    return tensor.to_memory_space_async(MemorySpace.main())


def test_a_copy_is_followed_without_waiting_for_it():
    tensor = on_its_way()
    assert (tensor.memory_space, tensor.logical_dims, "main" in repr(tensor)) == (MemorySpace.main(), (2, 2), True)
    assert not tensor.is_ready()
    tensor.wait()
    assert tensor.is_ready()


@pytest.mark.parametrize(
    "read",
    [
        lambda t: t.payload,
        lambda t: t.to_dense().diagonal(),
        lambda t: t.to_csr().values,
        lambda t: t.conj().permute_logical((1, 0)).accumulate_tangent(t.zero_tangent()).payload,
        lambda t: sc.einsum("ij,j", t, np.ones(2)).payload,
        lambda t: pickle.loads(pickle.dumps(t.payload)),
        lambda t: t.backend.to_host(t.to_memory_space_async(MemorySpace.gpu()).payload),
    ],
)
def test_no_use_sees_an_unfinished_copy(read):
    assert read(on_its_way()).tolist() == [1, 2]


def test_an_abandoned_copy_keeps_its_arrays_until_it_is_done():
    source, done = np.ones(1), []
    reference = weakref.ref(source)
    QueuedCopy(source, np.ones(1), lambda: bool(done), lambda: pytest.fail("it must not wait"))
    del source
    gc.collect()
    assert reference() is not None
    done.append(True)
    QueuedCopy(None, None)
    assert reference() is None


def test_a_gpu_destination_orders_the_stream_and_does_not_wait():
    calls = []
    copy = QueuedCopy(None, "array", lambda: False, lambda: calls.append("wait"), order=lambda: calls.append("order"))
    assert (copy.result(), calls) == ("array", ["order"])


def test_einsum_runs_on_the_preferred_device():
    host, backend = on_its_way(), Queued()
    placed = StructuredTensor.from_diagonal([3.0, 4.0], backend=backend, device=FIRST)
    with pytest.raises(sc.DeviceError, match="set_preferred_compute_device"):
        sc.einsum("ij,jk", host, placed)
    placed.set_preferred_compute_device(SECOND)
    product = sc.einsum("ij,jk,k", host, placed.conj(), strict.ones(2))
    assert (product.payload.device, product.preferred_compute_device) == (SECOND, SECOND)
    assert (backend.to_host(product.payload).tolist(), placed.payload.device) == ([3, 8], FIRST)
    with pytest.raises(sc.DeviceError, match="prefer different"):
        sc.einsum("ij,jk", host.set_preferred_compute_device(FIRST), placed)
    assert placed.set_preferred_compute_device(None).preferred_compute_device is None


def test_torch_obeys_the_preferred_device():
    tensor = StructuredTensor.from_diagonal(torch.ones(2)).set_preferred_compute_device("meta")
    assert sc.einsum("ij,jk", tensor, torch.ones(2, 2)).payload.is_meta


@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_a_missing_space_or_device_is_refused(backend):
    tensor = StructuredTensor.from_diagonal([1.0], backend=backend)
    missing = [MemorySpace.gpu(99), "cuda", *[MemorySpace.pinned()] * (not torch.cuda.is_available())]
    for space in missing:
        with pytest.raises(sc.DeviceError, match="to_memory_space_async"):
            tensor.to_memory_space_async(space)
    with pytest.raises(sc.DeviceError, match="cannot use device"):
        tensor.set_preferred_compute_device("cuda:99")
    assert tensor.preferred_compute_device is None


def test_memory_spaces_are_values():
    assert len({MemorySpace.gpu(1), pickle.loads(pickle.dumps(MemorySpace.gpu(1))), MemorySpace.gpu(0)}) == 2
    with pytest.raises(sc.DeviceError, match="counting from 0"):
        MemorySpace.gpu(-1)
