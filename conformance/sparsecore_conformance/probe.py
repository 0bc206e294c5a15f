"""`Probe` and its inputs: what the snippet at the end of a failure is made of."""

from ._engine.expressions import Probe
from ._engine.inputs import Dense, Handle, Host

__all__ = ["Dense", "Handle", "Host", "Probe"]
