"""Tests of the conformance suite itself."""

import ast
import contextlib
import graphlib
import importlib.util
import json
import os
import pkgutil
import re
import subprocess
import sys

import pytest
import torch
import wrong_backends
from support import ROOT
from wrong_backends import WRONG

import sparsecore as sc
from sparsecore._dispatch.capabilities import KERNELS
from sparsecore_backends import ScipyBackend, TorchBackend
from sparsecore_conformance import ConformanceSuite
from sparsecore_conformance._checks import CHECKS
from sparsecore_conformance._engine.calling import input_names
from sparsecore_conformance._engine.results import Inapplicable
from sparsecore_conformance._engine.rules import RULES
from sparsecore_conformance._engine.shrinking import shrink
from sparsecore_conformance._runner.failure import describe
from sparsecore_conformance._runner.items import first_failure, items_for
from sparsecore_conformance._runner.snippets import Speller, snippet

PACKAGE = ROOT / "conformance/sparsecore_conformance"


def test_every_rule_is_in_the_spec_and_has_a_check():
    spec = (ROOT / "conformance/SPEC.md").read_text(encoding="utf-8")
    written = {int(number): title for number, title in re.findall(r"^\*\*(\d+)\. (.+?)\.\*\*", spec, re.MULTILINE)}
    assert written == RULES
    assert all(check.rules for check in CHECKS)
    assert {rule for check in CHECKS for rule in check.rules} == set(written)


def test_every_method_has_a_check_and_a_wrong_backend():
    methods = {name for name in dir(sc.SparseOps) if name.startswith("csr_")}
    assert methods <= {check.operation for check in CHECKS}
    assert methods <= {method for _, method, _ in WRONG.values()}


def imports_by_module():
    """Map each module of the suite, such as `_engine.inputs`, to those of the suite that it imports from."""
    paths = {".".join(path.relative_to(PACKAGE).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}
    graph = {}
    for module, path in paths.items():
        package = ".".join(path.relative_to(PACKAGE.parent).parent.parts)
        named = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                for alias in node.names:
                    named |= {source, f"{source}.__init__", f"{source}.{alias.name}"}
        graph[module] = {other for other in paths if f"{PACKAGE.name}.{other}" in named}
        graph[module].discard(module)
    return graph


def test_the_layers_import_one_way_and_in_no_circle():
    depths = {"_runner": 1, "_checks": 2, "_engine": 3}
    graph = imports_by_module()
    assert "_engine.probing" in graph["_runner.items"]
    for module, imported in graph.items():
        layer = depths.get(module.partition(".")[0], 0)
        assert [other for other in imported if depths.get(other.partition(".")[0], 0) < layer] == [], module
    # `from . import sibling` runs the package's `__init__`, but takes nothing from it.
    without_own_package = {module: graph[module] - {f"{module.partition('.')[0]}.__init__"} for module in graph}
    graphlib.TopologicalSorter(without_own_package).prepare()


def test_every_probe_has_its_inputs_and_functions_that_a_snippet_can_import():
    backend = sc.get_backend("reference")
    speller = Speller()
    for check in CHECKS:
        dtype = next(iter(check.dtypes or ["float32"]))
        probes = [probe for _, probe in check.cases(dtype, backend)]
        assert probes, check
        for probe in probes:
            assert input_names(probe.call) <= probe.inputs.keys(), probe.call
            speller.spell(probe.call)
    assert speller.functions
    for function in speller.functions:
        assert pkgutil.resolve_name(f"{function.__module__}:{function.__qualname__}") is function


def first_of(items, kind):
    """Return the first item that a backend of this class fails, and the failure."""
    for item in items:
        with contextlib.suppress(Inapplicable):
            if failure := first_failure(item, kind()):
                return item, failure
    pytest.fail(f"{kind.__name__} passes {[item.id for item in items]}")


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_backend_is_caught_under_its_rule_and_the_snippet_reproduces_it(name):
    kind, method, rule = WRONG[name]
    items = [item for item in items_for(kind(), False) if rule in item.rules]
    items.sort(key=lambda item: item.operation != method)
    _, failure = first_of(items, kind)
    probe, violation = shrink(failure.probe, failure.violation, kind(), None)
    with pytest.raises(AssertionError) as raised:
        exec(snippet(probe, kind(), None, None), {})
    assert raised.value.rule == violation.rule
    assert type(raised.value.__cause__) is type(violation.__cause__)


HOOKS = set(KERNELS) - {"csr_conjugate_gradient"}


def test_every_hook_that_computes_has_a_check_and_a_wrong_backend():
    assert {check.operation for check in CHECKS} >= HOOKS
    assert {method for _, method, _ in WRONG.values()} >= HOOKS


def test_no_two_checks_have_one_id():
    names = [(check.operation, check.aspect) for check in CHECKS]
    assert len(set(names)) == len(names)


@pytest.mark.parametrize(
    "name", [name for name, (_, method, rule) in WRONG.items() if rule >= 34 or (method in HOOKS and rule < 27)]
)
def test_a_wrong_hook_or_a_shared_result_fails_its_own_check_which_cites_the_rule(name):
    kind, method, rule = WRONG[name]
    operation = "CsrTensor second derivatives" if method == "differentiate" else method
    items = [item for item in items_for(kind(), False) if item.operation == operation and rule in item.rules]
    item, failure = first_of(items, kind)
    assert f"Rule {rule}: {RULES[rule]}." in describe(item.rules, *failure, "")


def item_of(backend, test_id):
    return next(item for item in items_for(backend, False) if item.id == test_id)


def test_a_hook_that_declines_every_probe_is_skipped():
    class Declining(ScipyBackend):
        def csr_plain_add(self, *arguments):
            return NotImplemented

    with pytest.raises(Inapplicable, match="generic version"):
        first_failure(item_of(Declining(), "csr_plain_add-patterns-float32"), Declining())


@pytest.mark.parametrize("name", [name for name, (_, _, rule) in WRONG.items() if rule == 38])
def test_the_backends_that_are_wrong_at_second_order_are_right_at_first(name):
    backend = WRONG[name][0]()
    for aspect in ("products", "aggregation"):
        assert first_failure(item_of(backend, f"CsrTensor_gradients-{aspect}-float32"), backend) is None


def test_second_derivatives_are_skipped_only_where_vjp_cannot_nest():
    class Flat(TorchBackend):
        """Its `vjp` is that of sparsecore 0.1.0."""

        def vjp(self, function, primals, cotangent):
            leaves = [primal.detach().requires_grad_() for primal in primals]
            with torch.enable_grad():
                result = function(*leaves)
            return torch.autograd.grad(result, leaves, cotangent, materialize_grads=True)

    class Forgetful(TorchBackend):
        """Nesting raises nothing, and gives zeros."""

        def vjp(self, function, primals, cotangent):
            return tuple(gradient.detach() for gradient in super().vjp(function, primals, cotangent))

    item = item_of(TorchBackend(), "CsrTensor_second_derivatives-sums-float32")
    assert first_failure(item, TorchBackend()) is None
    for backend in (Flat(), Forgetful()):
        with pytest.raises(Inapplicable, match="does not nest"):
            first_failure(item, backend)


def test_a_nested_torch_vjp_keeps_its_variable_apart_from_the_outer_one():
    backend, one = TorchBackend(), torch.ones(1)

    def inner_slope(x):
        # The slope of x * x * y in y is x * x, wherever y starts.
        return backend.vjp(lambda y: x * x * y, (x,), one)[0] + backend.vjp(lambda y: x * x * y, (one,), one)[0]

    (gradient,) = backend.vjp(inner_slope, (3 * one,), one)
    assert (gradient.tolist(), gradient.requires_grad) == ([12], False)


def python(*arguments, cwd=ROOT / "tests/helpers"):
    """Run a fresh interpreter, which can import the wrong backends."""
    path = os.pathsep.join(filter(None, [str(ROOT / "tests/helpers"), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": path}
    return subprocess.run([sys.executable, *arguments], cwd=cwd, env=environment, capture_output=True, text=True)


def command(*arguments, cwd=ROOT / "tests/helpers"):
    return python("-m", "sparsecore_conformance", *arguments, cwd=cwd)


@pytest.mark.parametrize(
    ("name", "test_id", "call", "definition"),
    [
        ("counts_a_row_in_16_bits", "csr_matmul-large-float32", "methods.matmul", "def matmul(ops: Ops"),
        ("reuses_its_output_buffer", "csr_matmul-reuse-float32", "InTurn(", "ops.csr_matmul(A, a, X, transpose)"),
        ("caches_values_by_identity", "csr_matmul-reuse-float32", "Rewritten(", "def matmul("),
        ("uses_vdot", "csr_sampled_matmul-chained-complex64", "Piped(", "def transpose_of("),
        ("forgets_to_record_gathers", "CsrTensor_gradients-elementwise-float32", "Gradients(", "S is the CsrTensor"),
        ("wraps_after_eight_matrices", "csr_batched-lengths-float32", "Batched(", "def matmul("),
    ],
)
def test_a_failure_shows_the_source_and_ends_with_a_script_that_fails_alike(name, test_id, call, definition):
    backend = getattr(wrong_backends, name)()
    item = next(item for item in items_for(backend, False) if item.id == test_id)
    case, probe, violation = first_failure(item, backend)
    probe, violation = shrink(probe, violation, backend, None)
    message = describe(item.rules, case, probe, violation, snippet(probe, backend, None, None))
    explanation, script = message.split("To reproduce, with the smallest input found:")
    assert f"In case {case!r}, for\n  {call}" in explanation
    assert definition in explanation
    assert str(violation) in explanation
    assert python("-c", script).stderr.endswith(f"Violation: {violation}\n")


def test_the_hypothesis_mode_finds_and_shrinks():
    backend = wrong_backends.assigns_instead_of_adding()
    item = next(item for item in items_for(backend, True) if item.id == "csr_scatter_add-fuzz-float32")
    handle = first_failure(item, backend, examples=50).probe.inputs["A"]
    assert (handle.shape, handle.indices.tolist()) == ((1, 1), [0, 0])


def test_the_test_method_cannot_be_overridden():
    with pytest.raises(TypeError, match="known_gaps"):
        type("TestMine", (ConformanceSuite,), {"test_conforms": lambda self: None})


def test_a_failure_gives_the_rule_the_smallest_input_expected_and_got(tmp_path):
    report = tmp_path / "report.json"
    result = command("wrong_backends:sorts_unstably_when_long", "-x", "-k", "permutation-entries", "--report", report)
    assert result.returncode == 1
    for text in ("Rule 18: Transposition is stable.", "expected: [", "got:      [", ".run(backend)"):
        assert text in result.stdout
    assert re.search(r"csr_transpose_with_permutation +FAIL", result.stdout)
    assert "Handle(np.array([0, 65, 65]" in result.stdout
    assert json.loads(report.read_text())["conforms"] is False


def test_a_passing_selection_says_that_it_is_one(tmp_path):
    result = command("scipy", "-k", "csr_nnz", "--report", tmp_path / "report.json")
    assert (result.returncode, "selected checks only" in result.stdout) == (0, True)
    table = subprocess.check_output([sys.executable, ROOT / "conformance/support_table.py", tmp_path / "report.json"])
    assert re.search(rb"\| `scipy` \| float32 \| no \| .* \| [1-9]\d* \| 0 \| 0 \|", table)


@pytest.mark.parametrize("arguments", [["nonesuch"], ["no_module:X"], ["os:getcwd"], ["scipy", "--device", "cuda"]])
def test_a_backend_that_cannot_load_exits_with_2(arguments):
    result = command(*arguments)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)


@pytest.mark.parametrize("options", [["-k", "nothing_has_this_name"], ["--collect-only"]])
def test_a_run_that_checks_nothing_is_not_a_pass(options):
    assert command("scipy", *options).returncode == 1


@pytest.mark.parametrize(
    ("base", "gaps", "status", "text"),
    [
        ("uses_vdot", {"csr_sampled_matmul-*-complex*": "conjugates"}, 0, "1 failed as declared"),
        ("ScipyBackend", {"csr_sampled_matmul-*-complex*": "conjugates"}, 1, "XPASS(strict)"),
        ("ScipyBackend", {"csr_matmull-*": "a typo"}, 1, "matches no test"),
        ("uses_vdot", {"csr_sampled_matmul-*": ""}, 1, "needs a reason"),
    ],
)
def test_known_gaps_are_strict(tmp_path, base, gaps, status, text):
    (tmp_path / "mine.py").write_text(f"import wrong_backends as w\nclass B(w.{base}): known_gaps = {gaps}\nit = B()")
    result = command("mine:it", "-k", "csr_sampled_matmul-zeros", cwd=tmp_path)
    assert (result.returncode, text in result.stdout) == (status, True), result.stdout
