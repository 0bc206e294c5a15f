"""The checks of tensors on a backend, and of their gradients."""
