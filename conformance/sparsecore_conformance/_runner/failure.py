"""The message of a failed test."""

from __future__ import annotations

import inspect
import textwrap
import traceback

from .._engine.calling import TENSORS, Function, parameters_of
from .._engine.probing import Probe, Violation
from .._engine.rules import RULES
from .snippets import Speller


def describe(rules: tuple[int, ...], case: str, probe: Probe, violation: Violation, code: str) -> str:
    """Give the rules, the case, what went wrong, what was called, and last the snippet, `code`."""
    broken = (violation.rule,) if violation.rule else rules
    speller = Speller()
    call = speller.spell(probe.call)
    paragraphs = [
        "\n".join(f"Rule {rule}: {RULES[rule]}." for rule in broken),
        f"In case {case!r}, for\n  {call}\n{violation}",
        *map(_definition, speller.functions),
    ]
    if violation.__cause__ is not None:
        innermost = traceback.format_tb(violation.__cause__.__traceback__)[-2:]
        paragraphs.append(f"It was raised at\n{''.join(innermost).rstrip()}")
    paragraphs += ["To reproduce, with the smallest input found:", code]
    return "\n\n".join(paragraphs) + "\n"


def _definition(function: Function) -> str:
    """Return the function's place and source, and what its tensors are made of."""
    code = function.__code__
    try:
        source = inspect.getsource(function).rstrip()
    except OSError:
        source = "(The source is not installed.)"
    lines = [f"{function.__name__} is at {code.co_filename}:{code.co_firstlineno}", textwrap.indent(source, "  ")]
    for name in parameters_of(function):
        if name in TENSORS:
            handle, values = TENSORS[name]
            lines.append(f"{name} is the CsrTensor with handle {handle} and values {values}.")
    return "\n".join(lines)
