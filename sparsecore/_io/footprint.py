"""The memory that loading takes for each entry, checked before the entries are read."""

from .._validate.sizes import host_memory, require_memory

_SORTING_BYTES = 48
"""For each entry: its row and column as they were read, the permutation that sorts them, and their sorted copies."""


def require_entries(op: str, what: str, entries: int, value_size: int) -> None:
    """Raise `SizeError` unless this many coordinates can be read and sorted, with values of `value_size` bytes."""
    require_memory(op, what, entries * (_SORTING_BYTES + 2 * value_size), host_memory())
