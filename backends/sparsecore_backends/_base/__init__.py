"""The base classes: they check arguments, and hand arrays to the kernels of the handle's device."""
