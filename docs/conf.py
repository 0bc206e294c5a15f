"""Sphinx's settings for `make docs`.

The source folder is the repository, so a link reads the same there and on the site. The README is the first page.
"""

import inspect
import shutil
import sys
from pathlib import Path

import sparsecore

sys.path.insert(0, str(Path(__file__).parent))
import api_pages

SECTIONS = {
    "Start": ["docs/tutorial", "docs/tensors", "docs/examples"],
    "Guides": [
        f"docs/{name}" for name in ("scikit-learn", "from-scipy", "torch", "pyg", "jax", "gpu", "writing-a-backend")
    ],
    "Topics": [
        f"docs/{name}" for name in ("solving", "spectra", "attention", "structured", "distributed", "files", "backends")
    ],
    "Reference": ["docs/api", "conformance/SPEC", "docs/support", "docs/performance", "CHANGELOG"],
    "Inside": ["docs/architecture", "docs/development"],
}
PROGRAMS = ["examples/*.py", "backends/example/sparsecore_example.py", "tests/helpers/bare_backend.py"]

project, release = "sparsecore", sparsecore.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "conformance/SPEC.md", "docs/*.md", "docs/api/*.rst", *PROGRAMS]
exclude_patterns = [".*", "build", "site"]
source_suffix = {".md": "markdown", ".py": "markdown", ".rst": "restructuredtext"}
myst_heading_anchors = 3
default_role = "literal"

autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
autodoc_preserve_defaults = True
autodoc_mock_imports = ["cupy", "cupyx", "array_api_compat.cupy"]
napoleon_use_param = False
napoleon_custom_sections = [("Attributes", "params_style")]
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"{project} {release}"
html_copy_source = html_show_copyright = False


def _contents(pages, caption=None):
    options = ":hidden:\n:glob:\n" + (f":caption: {caption}\n" if caption else "")
    return "\n\n```{toctree}\n" + options + "\n" + "\n".join(f"/{page}" for page in pages) + "\n```\n"


def _add_what_only_the_site_has(app, name, source):
    if name == root_doc:
        source[0] += "".join(_contents(pages, caption) for caption, pages in SECTIONS.items())
    elif name == "docs/api":
        source[0] += _contents(f"docs/api/{page}" for page in api_pages.PAGES)
    elif app.env.doc2path(name).suffix == ".py":
        source[0] = f"---\norphan: true\n---\n# `{name}.py`\n\n````python\n{source[0]}````\n"


def _skip_generated_docstrings(app, what, name, member, skip, options):
    """Skip the fields of named tuples, and a backend's `xp`, which would show the docstring of its module."""
    return True if inspect.ismodule(member) or (member.__doc__ or "").startswith("Alias for field") else None


def _drop_empty_signatures(app, what, name, item, options, signature, returns):
    return ("", returns) if what == "class" and signature == "(*args, **kwargs)" else None


def _add_index(app, error):
    if error is None:
        shutil.copy(app.outdir / "README.html", app.outdir / "index.html")


def setup(app):
    app.connect("builder-inited", api_pages.write)
    app.connect("source-read", _add_what_only_the_site_has)
    app.connect("autodoc-skip-member", _skip_generated_docstrings)
    app.connect("autodoc-process-signature", _drop_empty_signatures)
    app.connect("build-finished", _add_index)
