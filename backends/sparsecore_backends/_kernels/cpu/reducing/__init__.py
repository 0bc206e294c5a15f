"""Sums, extremes and the softmax along a line."""
