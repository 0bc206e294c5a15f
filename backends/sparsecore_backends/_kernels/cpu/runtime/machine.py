"""What the kernels know of the CPU. It shapes vectors and blocks, so rounding may differ between machines."""

from __future__ import annotations

import platform
from pathlib import Path

import numba
from llvmlite import binding
from numba.core.registry import cpu_target


def _private_cache() -> int:
    try:
        return 1024 * int(Path("/sys/devices/system/cpu/cpu0/cache/index2/size").read_text().strip().removesuffix("K"))
    except (OSError, ValueError):
        return 1 << 19


_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
# Numba keeps the host's features when it is only told the name of another CPU.
_IS_HOST = numba.config.CPU_NAME in (None, binding.get_host_cpu_name())

HAS_AVX512 = _IS_HOST and "+avx512vl" in _FEATURES
"""There are 32 registers, and loads and stores can be masked."""
VECTOR_BYTES = 64 if HAS_AVX512 else 32
CONVERTS_FLOAT16 = "+f16c" in _FEATURES or platform.machine() in ("arm64", "aarch64")
PRIVATE_CACHE = _private_cache()
"""The bytes of one core's second-level cache."""
