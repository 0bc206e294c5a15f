"""`StructuredTensor` and `einsum`."""
