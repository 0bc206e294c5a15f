"""Every built-in backend, the example plugin and a bare one pass the suite, with no known gaps."""

from bare_backend import Bare
from portable_torch import PortableTorch
from viewed_backend import Viewed

import sparsecore as sc
from sparsecore_backends import NumpyBackend
from sparsecore_conformance import ConformanceSuite


class TestReference(ConformanceSuite):
    backend = "reference"


class TestNumpy(ConformanceSuite):
    backend = "numpy"
    fuzz_examples = 5


class TestNumpyCompiled(ConformanceSuite):
    backend = NumpyBackend(tier="compiled")
    fuzz_examples = 15


class TestScipy(ConformanceSuite):
    backend = "scipy"
    fuzz_examples = 10


class TestExample(ConformanceSuite):
    backend = sc.get_backend("example")


class TestCpuOps(ConformanceSuite):
    backend = Viewed()


class TestTorch(ConformanceSuite):
    backend = "torch"


class TestTorchOnOtherDevices(ConformanceSuite):
    backend = PortableTorch()


class TestBare(ConformanceSuite):
    backend = Bare()
