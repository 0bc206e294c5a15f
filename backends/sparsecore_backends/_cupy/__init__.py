"""The `cupy` backend."""
