"""Kernels for NVIDIA GPUs, shared by CuPy and torch: cuSPARSE, and our own in `source/`."""

INSTALL = 'In the sparsecore clone, run pip install ".[cuda13]", or ".[cuda12]" for CUDA 12.'
