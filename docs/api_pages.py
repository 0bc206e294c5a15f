"""Writes the pages of the API reference: an entry for each name in each public module's `__all__`."""

import importlib
import inspect
import sys
import textwrap

from sphinx.ext.autodoc.mock import mock
from sphinx.pycode import ModuleAnalyzer
from sphinx.util import logging

MODULES = [
    "sparsecore",
    "sparsecore.linalg",
    "sparsecore.nn",
    "sparsecore.pyg",
    "sparsecore.scipy",
    "sparsecore.distributed",
    "sparsecore_backends",
    "sparsecore.extensions",
    "sparsecore.toolkit",
    "sparsecore_conformance",
    "sparsecore_conformance.probe",
]
# These are long enough for a page each.
CLASSES = ["sparsecore.CsrTensor", "sparsecore.StructuredTensor", "sparsecore.SparseOps"]
PAGES = [MODULES[0], *CLASSES, *MODULES[1:]]
_OPTIONS = {"Probe": "   :inherited-members:\n", "Validator": "   :undoc-members:\n"}


def _constant_docstring(name):
    """Return the string that follows a constant, in whichever private module defines it."""
    for module in [module for module in sys.modules if module.startswith("sparsecore._contract.")]:
        if lines := ModuleAnalyzer.for_module(module).find_attr_docs().get(("", name)):
            return "\n".join(lines)
    return ""


def _entry(module, name):
    item = getattr(module, name)
    is_ours = getattr(item, "__module__", "").startswith("sparsecore")
    if is_ours and inspect.isclass(item):
        docstring, entry = item.__doc__, f".. autoclass:: {name}\n   :members:\n{_OPTIONS.get(name, '')}"
    elif is_ours and callable(item):
        docstring, entry = item.__doc__, f".. autofunction:: {name}\n"
    else:
        docstring = _constant_docstring(name)
        entry = f".. py:data:: {name}\n\n{textwrap.indent(docstring, '   ')}\n"
    if not docstring:
        logging.getLogger(__name__).warning("%s.%s has no docstring", module.__name__, name)
    return entry


def _page(title):
    if title in CLASSES:
        module, _, name = title.rpartition(".")
        start, entries = f".. currentmodule:: {module}\n", [_entry(importlib.import_module(module), name)]
    else:
        module = importlib.import_module(title)
        start = f".. automodule:: {title}\n"
        entries = [_entry(module, name) for name in module.__all__ if f"{title}.{name}" not in CLASSES]
    return "\n".join([f"{title}\n{'=' * len(title)}\n", start, *entries])


def write(app):
    folder = app.confdir / "api"
    folder.mkdir(exist_ok=True)
    with mock(app.config.autodoc_mock_imports):
        for title in PAGES:
            (folder / f"{title}.rst").write_text(_page(title), encoding="utf-8")
