"""CuPy itself, and why it may be unusable."""

from __future__ import annotations

from sparsecore import BackendError

from .._kernels.cuda import INSTALL

try:
    import cupy
    import cupyx
    from array_api_compat import cupy as compatible
    from cupyx.scipy import sparse
except ImportError as error:
    missing = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
    problem = "is not installed" if missing else f"is installed but cannot be imported ({str(error).strip()})"
    raise BackendError(f"the CuPy package {problem}. {INSTALL}") from error

__all__ = ["compatible", "cupy", "cupyx", "require_gpu", "sparse"]

_PROBLEMS = {
    35: "there is no NVIDIA driver, or it is older than this build of CuPy needs",
    100: "the NVIDIA driver sees no GPU",
}


def require_gpu() -> None:
    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        problem = _PROBLEMS.get(error.status, "CUDA cannot start")
        raise BackendError(f"CuPy is installed, but {problem} ({error}).") from error
