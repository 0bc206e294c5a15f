"""The code that computes. Kernels take patterns and plain arrays, and trust them."""
