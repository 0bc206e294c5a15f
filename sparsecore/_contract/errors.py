"""The errors. Each is a `SparseError` and also the built-in that a caller would catch."""

from numpy.linalg import LinAlgError


class SparseError(Exception):
    """Base of every error that sparsecore raises."""


class FormatError(SparseError, ValueError):
    """Bad offsets, indices, array lengths or file contents."""


class ShapeError(SparseError, ValueError):
    """Operands whose shapes do not fit."""


class DeviceError(SparseError, ValueError):
    """An unknown device, or operands on different devices."""


class SparseIndexError(SparseError, IndexError):
    """A subscript that is out of range or of the wrong kind."""


class DTypeError(SparseError, TypeError):
    """A dtype or operand type that cannot be used, or a conversion that would lose data."""


class BackendError(SparseError, RuntimeError):
    """An unknown or unavailable backend, or operands from different backends."""


class UnsupportedError(SparseError, NotImplementedError):
    """An operation that has no meaning for these operands."""


class SizeError(SparseError, MemoryError):
    """A result larger than the device's whole memory. Raised before allocating."""


class OptionError(SparseError, ValueError):
    """An option outside its choices."""


class SolveError(SparseError, LinAlgError):
    """A linear system or an eigenproblem that could not be solved accurately.

    Attributes
    ----------
    residual
        The residual that was reached, as a share of `norm(b)`. None if the system was refused before any attempt.
    """

    residual: float | None = None
    _column: int | None = None
