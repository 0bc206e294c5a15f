"""Compiling and launching the CPU kernels, and what their bodies are written with."""
