"""Run the installed SciPy's tests of its compressed classes: `scipy_suite.py REPORT [accelerated]`."""

import json
import sys
from pathlib import Path

import pytest
import scipy.sparse

from sparsecore.scipy import _classes, _products, accelerate


def accelerating(make):
    return staticmethod(lambda *args, **options: accelerate(make(*args, **options)))


class Plugin:
    def __init__(self, is_accelerated):
        self.is_accelerated, self.outcomes, self.products = is_accelerated, {}, 0

    def pytest_collection_modifyitems(self, items):
        if not self.is_accelerated:
            return

        def counted(*arguments):
            result = _products.product(*arguments)
            self.products += result is not None
            return result

        _products._FEWEST_TERMS, _classes.product = 0, counted
        for kind in {item.cls for item in items if item.cls}:
            # Each class makes the matrices that it tests by this one method. Some of them inherit it from another.
            if "spcreator" in vars(kind) and isinstance(vars(kind)["spcreator"], classmethod):
                kind.spcreator = accelerating(kind.spcreator)
                kind.init_class()

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or report.outcome != "passed":
            self.outcomes[report.nodeid] = report.outcome


if __name__ == "__main__":
    plugin, tests = Plugin(len(sys.argv) > 2), Path(scipy.sparse.__file__).with_name("tests") / "test_base.py"
    pytest.main([str(tests), "-q", "-k", "TestCSR or TestCSC", "-c", "/dev/null", "-p", "no:cacheprovider"], [plugin])
    Path(sys.argv[1]).write_text(json.dumps({"outcomes": plugin.outcomes, "products": plugin.products}))
