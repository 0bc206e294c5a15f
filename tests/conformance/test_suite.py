"""Tests of the conformance suite itself."""

import json
import os
import re
import subprocess
import sys

import pytest
import wrong_backends
from support import ROOT
from wrong_backends import WRONG

import sparsecore as sc
from sparsecore_conformance import ConformanceSuite
from sparsecore_conformance._checks import CHECKS
from sparsecore_conformance._failure import shrink, snippet
from sparsecore_conformance._rules import RULES
from sparsecore_conformance._suite import first_failure, items_for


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


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_backend_is_caught_under_its_rule_and_the_snippet_reproduces_it(name):
    kind, method, rule = WRONG[name]
    items = sorted(
        (item for item in items_for(kind(), False) if rule in item.rules), key=lambda x: x.operation != method
    )
    failure = next(filter(None, (first_failure(item, kind()) for item in items)), None)
    assert failure is not None
    probe, _ = shrink(*failure[1:], kind(), None)
    with pytest.raises(AssertionError):
        exec(snippet(probe, kind(), None, None), {})


def test_the_hypothesis_mode_finds_and_shrinks():
    backend = wrong_backends.assigns_instead_of_adding()
    item = next(item for item in items_for(backend, True) if item.id == "csr_scatter_add-fuzz-float32")
    handle = first_failure(item, backend, examples=50)[1].inputs["A"]
    assert (handle.shape, handle.indices.tolist()) == ((1, 1), [0, 0])


def test_the_test_method_cannot_be_overridden():
    with pytest.raises(TypeError, match="known_gaps"):
        type("TestMine", (ConformanceSuite,), {"test_conforms": lambda self: None})


def command(*arguments, cwd=ROOT / "tests", **environment):
    return subprocess.run(
        [sys.executable, "-m", "sparsecore_conformance", *arguments],
        cwd=cwd,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
    )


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
    assert b"| csr_nnz | passes |" in table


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
    result = command("mine:it", "-k", "csr_sampled_matmul-zeros", cwd=tmp_path, PYTHONPATH=str(ROOT / "tests"))
    assert (result.returncode, text in result.stdout) == (status, True), result.stdout
