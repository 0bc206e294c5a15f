"""Attention, fused: scores live only as long as their row is worked on."""
