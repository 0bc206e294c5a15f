"""The test module that the command hands to pytest. Settings come through the environment, as xdist's workers need."""

import json
import os

from sparsecore_conformance._runner.loading import SETTINGS, load
from sparsecore_conformance._runner.suite import ConformanceSuite

if SETTINGS in os.environ:
    _settings = json.loads(os.environ[SETTINGS])

    class Test(ConformanceSuite):
        backend = load(_settings["backend"])
        device = _settings["device"]
        fuzz_examples = _settings["fuzz"]
        seed = sample = _settings["seed"]
        quick = _settings["quick"]
        _spec = _settings["backend"]
