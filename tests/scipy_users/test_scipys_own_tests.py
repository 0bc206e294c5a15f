"""SciPy's tests pass on our subclasses as they do on its own classes."""

import json
import subprocess
import sys

from support import ROOT


def test_each_has_the_same_outcome(tmp_path):
    def report(*options):
        command = [sys.executable, ROOT / "tests/helpers/scipy_suite.py", tmp_path / "report.json", *options]
        subprocess.run(command, check=True, cwd=tmp_path, capture_output=True)
        return json.loads((tmp_path / "report.json").read_text())

    theirs, ours = report(), report("accelerated")
    assert ours["outcomes"] == theirs["outcomes"]
    assert list(theirs["outcomes"].values()).count("passed") > 1000
    assert ours["products"] > 50
