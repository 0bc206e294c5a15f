"""Properties of the source tree."""

import ast
import pkgutil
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
    "sparsecore": {"sparsecore_backends", "sparsecore_conformance", "numba", "torch", "cupy", "jax", "pytest"},
    "sparsecore_backends": {"sparsecore_conformance", "pytest"},
    "sparsecore_conformance": {"sparsecore_backends", "numba", "torch", "cupy", "jax"},
}
PUBLIC_MODULES = {
    "sparsecore": {"distributed", "extensions", "linalg", "nn", "pyg", "scipy", "toolkit"},
    "sparsecore_backends": set(),
    "sparsecore_conformance": {"probe"},
}
OPT_IN = {("nn", "torch"), ("distributed", "torch"), ("pyg", "torch")}


def imported_by(path):
    """Yield the dotted name of everything that a file imports from outside its own package."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def imports_of(package):
    paths = list(PACKAGES[package].rglob("*.py"))
    assert paths
    return {(path.relative_to(PACKAGES[package]).parts[0], name) for path in paths for name in imported_by(path)}


@pytest.mark.parametrize("package", PACKAGES)
def test_imports_run_one_way(package):
    found = {(module, name.partition(".")[0]) for module, name in imports_of(package)}
    assert {(module, name) for module, name in found if name in FORBIDDEN[package]} <= OPT_IN


@pytest.mark.parametrize("package", PACKAGES)
def test_no_package_imports_a_private_name_of_another(package):
    others = {name for _, name in imports_of(package) if name.partition(".")[0] in PACKAGES.keys() - {package}}
    assert {name for name in others if "._" in name} == set()


def test_the_frontend_puts_off_an_import_only_in_the_way_that_a_fork_waits_for():
    """That is `imported`. The command line has no other threads."""
    late = {
        f"{path.name}:{node.lineno}"
        for path in PACKAGES["sparsecore"].rglob("*.py")
        if path.parent.name != "_cli"
        for function in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(function, ast.FunctionDef)
        for node in ast.walk(function)
        if isinstance(node, ast.Import | ast.ImportFrom)
    }
    assert late == set()


@pytest.mark.parametrize("package", PACKAGES)
def test_the_top_of_a_package_stays_small(package):
    modules = {module.name for module in pkgutil.iter_modules([str(PACKAGES[package])])}
    public = {name for name in modules if not name.startswith("_")}
    assert public == PUBLIC_MODULES[package]
    assert len(modules - public) <= 10


def test_mypy_infers_the_array_type_from_the_backend():
    command = [sys.executable, "-m", "mypy", "tests/project/typing/inference.py"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_every_snippet_and_link_in_the_docs_works(page, tmp_path, monkeypatch):
    text, names = page.read_text(encoding="utf-8"), {"__name__": "docs"}
    monkeypatch.chdir(tmp_path)
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(compile(code, page.name, "exec"), names)
    assert [before for before in re.findall(r"(.*)\n\n```py\n", text) if "needs a GPU" not in before] == []
    assert [link for link in re.findall(r"\]\((?!http)([^)#]+)", text) if not (page.parent / link).exists()] == []
