"""Both CUDA routes pass the conformance suite on the CPU."""

from emulated.backends import EmulatedArrays
from emulated.tensors import EmulatedTorch

from sparsecore_conformance import ConformanceSuite


class TestNativeKernels(ConformanceSuite):
    backend = EmulatedTorch(kernels="native")


class TestCusparseRoute(ConformanceSuite):
    backend = EmulatedArrays(kernels="cusparse")
