"""The functions that make a `CsrTensor`, from nothing or from others."""
