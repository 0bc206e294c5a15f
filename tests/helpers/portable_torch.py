from sparsecore_backends import TorchBackend


class PortableTorch(TorchBackend):
    """The route that tensors take on other devices, forced on the CPU."""

    name = "portable torch"

    def _kernels_on(self, device):
        return self._portable_kernels
