"""What the compiled kernels tell the tier below them."""


class NotCachedError(Exception):
    """A kernel would have to be compiled, and that was not allowed."""
