"""Properties of the source tree."""

import ast
import re
import subprocess
import sys

import pytest
from support import ROOT

PACKAGES = {
    "sparsecore": ROOT / "sparsecore",
    "sparsecore_backends": ROOT / "backends/sparsecore_backends",
    "sparsecore_conformance": ROOT / "conformance/sparsecore_conformance",
}
FORBIDDEN = {
    "sparsecore": {"sparsecore_backends", "sparsecore_conformance", "numba", "torch", "cupy", "pytest"},
    "sparsecore_backends": {"sparsecore_conformance", "pytest"},
    "sparsecore_conformance": {"sparsecore_backends", "numba", "torch", "cupy"},
}
OPT_IN = {("nn.py", "torch"), ("distributed", "torch")}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            yield node.module.partition(".")[0]


@pytest.mark.parametrize("package", PACKAGES)
def test_imports_run_one_way(package):
    paths = list(PACKAGES[package].rglob("*.py"))
    assert paths
    found = {(path.relative_to(PACKAGES[package]).parts[0], name) for path in paths for name in imported_by(path)}
    assert {(module, name) for module, name in found if name in FORBIDDEN[package]} <= OPT_IN


def test_mypy_infers_the_array_type_from_the_backend():
    command = [sys.executable, "-m", "mypy", "tests/project/inference.py"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_every_snippet_and_link_in_the_docs_works(page, tmp_path, monkeypatch):
    text, names = page.read_text(encoding="utf-8"), {"__name__": "docs"}
    monkeypatch.chdir(tmp_path)
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(compile(code, page.name, "exec"), names)
    assert [link for link in re.findall(r"\]\((?!http)([^)#]+)", text) if not (page.parent / link).exists()] == []
