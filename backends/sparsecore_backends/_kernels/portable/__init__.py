"""Kernels that need only an array-API namespace and `scatter_reduce`."""
