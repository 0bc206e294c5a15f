"""One module for each library. Its `routes(problem)` maps an operation to the ways of doing it."""
