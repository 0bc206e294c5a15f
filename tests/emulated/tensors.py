"""`TorchBackend` on its CUDA routes, with tensors in host memory."""

from emulated.backends import Emulated, OnHost

from sparsecore_backends import TorchBackend
from sparsecore_backends._torch.cuda import TorchLibrary


class HostTensors(OnHost, TorchLibrary):
    pass


class EmulatedTorch(Emulated, TorchBackend):
    name = "emulated torch"

    def _library_on(self, device):
        return HostTensors(device)
