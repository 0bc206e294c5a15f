"""Checks on options, operands, values and sizes."""
