"""The `torch` backend, and the wiring of the derivative rules into autograd and the compiler."""
