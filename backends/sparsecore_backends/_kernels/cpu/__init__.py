"""The tuned CPU kernels.

A kernel is a serial Numba function that does one part of a job. Each output element is written
by exactly one part, in an order that does not depend on the split, so results are bitwise
repeatable at any thread count. `launch` decides how many threads run the parts.
"""
