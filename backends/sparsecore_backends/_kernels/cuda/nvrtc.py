"""Compilation with NVRTC, cached on disk. It needs no GPU.

CuPy's own compiler is not used: it flushes subnormal numbers to zero, and torch users do not have it.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
from pathlib import Path

from sparsecore import BackendError

from .bindings import checked, nvrtc
from .programs import Program

_DIGEST_BYTES = hashlib.sha256().digest_size


def compile_program(program: Program, architecture: int) -> bytes:
    """Return machine code for `sm_<architecture>`."""
    unit = checked(nvrtc.nvrtcCreateProgram, program.text().encode(), program.file.encode(), 0, [], [])
    try:
        options = [b"--std=c++17", b"--generate-line-info", b"--gpu-architecture=sm_%d" % architecture]
        (status,) = nvrtc.nvrtcCompileProgram(unit, len(options), options)
        if int(status):
            log = bytearray(checked(nvrtc.nvrtcGetProgramLogSize, unit))
            checked(nvrtc.nvrtcGetProgramLog, unit, log)
            reason = log.decode(errors="replace").strip("\0\n ")
            raise BackendError(f"NVRTC could not compile {program} for sm_{architecture} ({status.name}): {reason}")
        code = bytearray(checked(nvrtc.nvrtcGetCUBINSize, unit))
        checked(nvrtc.nvrtcGetCUBIN, unit, code)
        return bytes(code)
    finally:
        nvrtc.nvrtcDestroyProgram(unit)


def machine_code(program: Program, architecture: int) -> bytes:
    """Like `compile_program`, through the cache. A cache that is damaged or cannot be written is passed over."""
    key = hashlib.sha256(repr((program.text(), architecture, checked(nvrtc.nvrtcVersion))).encode()).hexdigest()
    path = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "sparsecore", f"{key}.cubin")
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        # The driver takes an image without its length, so it would read past the end of a truncated one.
        if hashlib.sha256(stored[_DIGEST_BYTES:]).digest() == stored[:_DIGEST_BYTES]:
            return stored[_DIGEST_BYTES:]
    code = compile_program(program, architecture)
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        # A reader that finds it half written sees the wrong digest.
        path.write_bytes(hashlib.sha256(code).digest() + code)
    return code
