"""Sums and products of two sparse matrices."""
