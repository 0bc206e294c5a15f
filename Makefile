# Every target but gpu-check sets up what it needs: in ./.venv, or for versions-check in ./build.
PYTHON ?= python3
BIN := .venv/bin
# Two processes share the cores, so the idle threads of torch and OpenBLAS must sleep and not spin. Ours ignore this.
PYTEST := OMP_WAIT_POLICY=passive OPENBLAS_THREAD_TIMEOUT=4 $(BIN)/pytest -q -n 2
SLOW_TESTS := tests/project/test_examples.py tests/distributed tests/conformance tests/scipy_users/test_scipys_own_tests.py
SLOW_TESTS += $(addprefix tests/backends/,torch/test_compile.py torch/test_graphs.py kernels/cpu/test_runtime.py)
SLOW_TESTS += $(addprefix tests/backends/kernels/cpu/,test_cache.py test_attention.py)
# Single tests in the other files: the rarer dtypes compile many kernels, the suite's cases past each size threshold are
# large, and the others take a process each.
SLOW_NAMES := ((TestTorch or TestNumpyCompiled) and (float16 or complex)) or (test_conforms and thresholds)
SLOW_NAMES += or mypy_infers or million_nodes or after_warm
SLOW_HOMES := tests/project/test_project.py
SLOW_HOMES += $(addprefix tests/backends/,test_conformance.py torch/test_backend.py kernels/test_tiers.py)
KERNEL_TESTS := $(addprefix tests/backends/kernels/cpu/test_,kernels.py bands.py subsets.py training_kernels.py attention.py)
KERNEL_TESTS += tests/csr/test_topk.py tests/linalg/test_logdet.py tests/scipy_users/test_accelerate.py
# Between them, these reach each private name that we use of SciPy, Numba, torch and JAX, and each optional dependency.
VERSION_TESTS := $(addprefix tests/,linalg/test_solve.py structured/test_order.py cli/test_cli.py pyg/test_accelerate.py)
VERSION_TESTS += $(addprefix tests/backends/,kernels/cpu/test_cache.py torch/test_backend.py jax/test_backend.py)
# Neither fault is ours: an old Matplotlib calls what pyparsing deprecates, and PyG 2.6's to_hetero fails on a new torch.
VERSION_TESTS += -W ignore::pyparsing.PyparsingDeprecationWarning -k "not heterogeneous"

.PHONY: demo test docs slow-test jax-check lint bench support bounds-check width-check cuda-check full-check gpu-check
.PHONY: versions-check lowest-check newest-check

demo: .venv/.core
	$(BIN)/sparsecore bench --backend numpy $(FILE)

test: .venv/.dev
	$(PYTEST) $(addprefix --ignore=,tests/emulated tests/hardware tests/backends/jax $(SLOW_TESTS)) -k "not ($(SLOW_NAMES))"

# The tests that train models in full, start many processes, or wait for torch.compile.
slow-test: .venv/.dev
	$(PYTEST) $(SLOW_TESTS) -k "not gat_matches"
	$(PYTEST) $(SLOW_HOMES) -k "$(SLOW_NAMES)"

# XLA compiles for each shape, so the suite runs on a sample of its cases. `sparsecore-conformance jax` runs in full.
jax-check: .venv/.dev
	$(PYTEST) tests/backends/jax
	$(BIN)/sparsecore-conformance jax --quick -n 2 -k "float32 or complex64"

# The tests of the CPU kernels, compiled with a check on every load and store.
bounds-check: .venv/.dev
	NUMBA_BOUNDSCHECK=1 $(PYTEST) $(KERNEL_TESTS)
	NUMBA_BOUNDSCHECK=1 $(PYTEST) $(KERNEL_TESTS) --other-vector-width

# The conformance suite, on kernels shaped for the vector width that this CPU lacks.
width-check: .venv/.dev
	$(PYTEST) tests/backends/test_conformance.py::TestTorch --other-vector-width

# Needs g++, and no GPU. The conformance suite runs in float32; the kernels' own tests have every dtype.
cuda-check: .venv/.cuda
	$(PYTEST) tests/emulated -k "not conformance or float32"

# A sample of the tests, on the lowest versions that pyproject.toml accepts and on the newest. torch stays at one.
versions-check: lowest-check newest-check

lowest-check newest-check: %-check:
	$(PYTHON) -m venv --clear build/$*
	$(PYTHON) tests/project/requirements.py $* > build/$*/requirements.txt
	build/$*/bin/pip install -q -e . -e backends/example -r build/$*/requirements.txt
	OMP_WAIT_POLICY=passive build/$*/bin/pytest -q $(VERSION_TESTS)
	for name in scipy numpy torch; do build/$*/bin/sparsecore-conformance $$name --quick -k float32 || exit 1; done

# The conformance suite in full, wherever the targets above run a sample of it, the GAT trained on Cora, and the
# other versions of our dependencies. Run it before a release.
full-check: .venv/.cuda versions-check
	SPARSECORE_EVERY_CASE=1 $(PYTEST) tests/backends/test_conformance.py tests/emulated -k conformance
	$(PYTEST) tests/backends/test_conformance.py::TestNumpyCompiled --other-vector-width
	$(BIN)/sparsecore-conformance jax -n 2
	$(PYTEST) tests/project/test_examples.py -k gat_matches

# Needs a GPU, and installs nothing: it uses $(PYTHON) as it is.
gpu-check:
	$(PYTHON) tests/hardware/check.py $(PARTS) $(if $(REPORTS),--out $(REPORTS))

# Any warning, such as a broken link, fails it.
docs: .venv/.docs
	rm -rf site docs/api
	$(BIN)/sphinx-build -q --fail-on-warning --fresh-env --conf-dir docs --doctree-dir build/doctrees . site
	@echo "Open site/index.html"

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

.venv/.docs: .venv/.dev
	$(BIN)/pip install -q --group docs
	touch $@

.venv/.cuda: .venv/.dev
	$(BIN)/pip install -q --group cuda
	touch $@

.venv/.bench: .venv/.core
	$(BIN)/pip install -q --group bench
	touch $@
