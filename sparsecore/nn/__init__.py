"""Sparse matrices as parameters of torch modules. Importing this imports torch."""

from ._parameter import CsrParameter

__all__ = ["CsrParameter"]

# Saved models name the class by its module.
CsrParameter.__module__ = __name__
