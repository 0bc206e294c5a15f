"""Each GPU route under a name that the conformance command can load, such as `hardware.routes:cupy_native`."""

NAMES = ["cupy_cusparse", "cupy_native", "torch_cusparse", "torch_native"]


def __getattr__(name):
    if name not in NAMES:
        raise AttributeError(name)
    # Only now, as check.py reads the names before it has put the packages on the path.
    import sparsecore_backends

    library, route = name.split("_")
    return getattr(sparsecore_backends, f"{library.title()}Backend")(kernels=route)
