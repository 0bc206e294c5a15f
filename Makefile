# Every target but gpu-check sets up what it needs in ./.venv.
PYTHON ?= python3
BIN := .venv/bin
EXAMPLE_TESTS := tests/project/test_examples.py

.PHONY: demo test examples-check lint bench support bounds-check cuda-check gpu-check

demo: .venv/.core
	$(BIN)/sparsecore bench $(FILE)

# Two processes share the cores, so torch's idle OpenMP threads must sleep and not spin. Ours ignore the setting.
test: .venv/.dev
	OMP_WAIT_POLICY=passive $(BIN)/pytest -q -n 2 --ignore tests/emulated --ignore tests/hardware --ignore $(EXAMPLE_TESTS)

# The examples, trained and solved in full, against published and exact results.
examples-check: .venv/.dev
	OMP_WAIT_POLICY=passive $(BIN)/pytest -q -n 2 $(EXAMPLE_TESTS)

# The tests of the CPU kernels, compiled with a check on every load and store.
bounds-check: .venv/.dev
	NUMBA_BOUNDSCHECK=1 OMP_WAIT_POLICY=passive $(BIN)/pytest -q -n 2 $(addprefix tests/backends/kernels/cpu/,test_kernels.py test_bands.py test_subsets.py)

# Needs g++, and no GPU.
cuda-check: .venv/.dev
	OMP_WAIT_POLICY=passive $(BIN)/pytest -q -n 2 tests/emulated

# Needs a GPU, and installs nothing: it uses $(PYTHON) as it is.
gpu-check:
	$(PYTHON) tests/hardware/check.py $(PARTS) $(if $(REPORTS),--out $(REPORTS))

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(ARGS)

support: .venv/.dev
	mkdir -p build/reports
	for name in $$($(BIN)/sparsecore backends | awk '$$2 == "available" {print $$1}'); do \
		$(BIN)/sparsecore-conformance $$name --report build/reports/$$name.json || exit 1; done
	$(BIN)/python conformance/support_table.py build/reports/*.json $(wildcard docs/gpu-reports/conformance-*.json) > docs/support.md

.venv/.core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q "pip>=25.1"
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev: .venv/.core
	$(BIN)/pip install -q -e ".[conformance,plot]" --group dev
	$(BIN)/pip install -q --no-deps -e backends/example
	touch $@

.venv/.bench: .venv/.core
	$(BIN)/pip install -q --group bench
	touch $@
