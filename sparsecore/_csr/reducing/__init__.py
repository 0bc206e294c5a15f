"""Reductions along an axis, and norms."""
