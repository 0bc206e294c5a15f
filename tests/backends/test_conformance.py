"""Every built-in backend, the example plugin and a bare one pass the suite, with no known gaps.

The tuned kernels get every case. The other backends get every check on a sample of its cases, unless `make full-check`
runs them.
"""

import os

from bare_backend import Bare
from portable_torch import PortableTorch
from viewed_backend import Viewed

import sparsecore as sc
from sparsecore_backends import NumpyBackend
from sparsecore_conformance import ConformanceSuite

SAMPLED = "SPARSECORE_EVERY_CASE" not in os.environ
SEED = int(os.environ["SPARSECORE_SEED"])


class TestReference(ConformanceSuite):
    backend = "reference"
    quick, sample = SAMPLED, SEED


class TestNumpy(ConformanceSuite):
    backend = "numpy"
    quick, sample = SAMPLED, SEED
    fuzz_examples = 5


class TestNumpyCompiled(ConformanceSuite):
    backend = NumpyBackend(tier="compiled")
    fuzz_examples = 15


class TestScipy(ConformanceSuite):
    backend = "scipy"
    quick, sample = SAMPLED, SEED
    fuzz_examples = 10


class TestExample(ConformanceSuite):
    backend = sc.get_backend("example")
    quick, sample = SAMPLED, SEED


class TestCpuOps(ConformanceSuite):
    backend = Viewed()
    quick, sample = SAMPLED, SEED


class TestTorch(ConformanceSuite):
    backend = "torch"


class TestTorchOnOtherDevices(ConformanceSuite):
    backend = PortableTorch()
    quick, sample = SAMPLED, SEED


class TestBare(ConformanceSuite):
    backend = Bare()
    quick, sample = SAMPLED, SEED
