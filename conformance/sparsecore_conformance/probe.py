"""`Probe` and its inputs: what the snippet at the end of a failure is made of."""

from ._engine.inputs import Dense, Handle, Host
from ._engine.probing import Probe

__all__ = ["Dense", "Handle", "Host", "Probe"]
