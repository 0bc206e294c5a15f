"""Each GPU route under a name that the conformance command can load, such as `hardware.routes:cupy_native`."""

import sparsecore_backends

NAMES = ["cupy_cusparse", "cupy_native", "torch_cusparse", "torch_native"]


def __getattr__(name):
    if name not in NAMES:
        raise AttributeError(name)
    library, route = name.split("_")
    return getattr(sparsecore_backends, f"{library.title()}Backend")(kernels=route)
