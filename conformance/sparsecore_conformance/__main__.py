"""`python -m sparsecore_conformance`."""

from ._runner.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
