"""Sums, products and functions of the values."""
