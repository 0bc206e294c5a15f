"""Speed beside SciPy, torch, MKL and GraphBLAS. Run `python -m benchmarks --help`."""
