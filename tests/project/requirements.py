"""Print what `make versions-check` installs. The argument is "lowest" or "newest"."""

import sys
import tomllib
from pathlib import Path

settings = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8"))
project, dev = settings["project"], settings["dependency-groups"]["dev"]
extras = [project["optional-dependencies"][name] for name in ("conformance", "jax", "plot", "pyg")]
accepted = [line for lines in (project["dependencies"], *extras) for line in lines if not line.startswith("torch>")]
if sys.argv[1] == "lowest":
    accepted = [line.replace(">=", "==") for line in accepted]
# Each release of torch takes gigabytes, so it stays at the one that the other checks use. The tests need the rest.
print(*accepted, *(line for line in dev if line.startswith(("torch==", "optax", "array-api-strict"))), sep="\n")
