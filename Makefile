# Every target sets up what it needs in an environment of its own, since a system-wide antlr4 breaks Hydra.
PYTHON ?= python3
VENV ?= .venv
MODELS ?= benchmarks/models
BIN := $(VENV)/bin

export ORT_DISABLE_TELEMETRY := 1
export PIP_DISABLE_PIP_VERSION_CHECK := 1
export GLOWCFG_MODELS := $(abspath $(MODELS))
unexport PYTHONPATH PYTHONDONTWRITEBYTECODE

IN_PARALLEL := --numprocesses=auto --maxprocesses=4 --dist=worksteal --quiet
SOURCES := pyproject.toml $(wildcard native/*.* native/*/*.c native/*/*.h)

.PHONY: demo docs test lint coverage test-large test-browser test-sanitizers test-aarch64 test-slurm fuzz-graphs
.PHONY: test-clang test-hydra fuzz-trees fuzz-reads
.PHONY: fuzz-parsers test-load test-faults test-limits test-lowest conformance bench models clean

demo: $(VENV)/.has-hub
	@PATH="$(abspath $(BIN)):$$PATH" sh docs/demo.sh
	@printf '\nTo go on, call glowcfg yourself:\n  source $(BIN)/activate\n  glowcfg --help\n'

docs: $(VENV)/.has-test conformance
	$(BIN)/python -m glowcfg.engine.commands.generate
	$(BIN)/python docs/picture.py

test: $(VENV)/.has-test
	$(MAKE) --jobs=2 --output-sync --no-print-directory lint test-clang
	$(BIN)/pytest $(IN_PARALLEL)

lint: $(VENV)/.has-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

coverage: $(VENV)/.has-test
	$(BIN)/pytest $(IN_PARALLEL) --cov

# For another Python, give PYTHON and VENV to `make test`.
test-lowest: $(VENV)/.has-test
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile --quiet --resolution=lowest-direct --python=$(BIN)/python pyproject.toml \
		$(addprefix --extra=,hub joblib submitit tune) > $(VENV)/lowest.txt
	grep -v ^protobuf $(VENV)/lowest.txt > $(VENV)/constraints.txt  # ONNX Runtime asks for a later one
	PIP_CONSTRAINT=$(VENV)/constraints.txt $(MAKE) VENV=$(VENV)-lowest $(VENV)-lowest/.has-test
	$(VENV)-lowest/bin/pip install --quiet --no-deps $$(grep ^protobuf $(VENV)/lowest.txt)
	$(VENV)-lowest/bin/pytest $(IN_PARALLEL)

# The framework's tests under the oldest and the newest Hydra and OmegaConf that we allow.
FRAMEWORK_TESTS := $(addprefix tests/,apps composition experiments trees cli/test_applications.py cli/test_inspection.py)

test-hydra: $(VENV)/.has-test
	$(call under_hydra,oldest,hydra-core==1.3.2 omegaconf==2.3.0)
	$(call under_hydra,newest,'hydra-core>=1.4.0rc3' 'omegaconf>=2.4.0')

under_hydra = $(BIN)/pip install --quiet --upgrade --no-warn-conflicts --target $(VENV)/hydra-$(1) $(2) && \
	PYTHONPATH=$(abspath $(VENV))/hydra-$(1) $(BIN)/pytest $(IN_PARALLEL) $(FRAMEWORK_TESTS)

test-large: models
	$(BIN)/pytest -m large

# Needs chromium and chromedriver on the PATH. Debian has them as chromium and chromium-driver.
test-browser: $(VENV)/.has-browser
	$(BIN)/pytest -m browser tests/workflows tests/trees

KERNEL_TESTS := $(addprefix tests/engine/backends/test_,\
	block_products.py depthwise.py dynamic_quantization.py elementwise.py embeddings.py fusion.py \
	concat_parts.py ill_scaled_data.py indexing.py plans.py precisions.py products.py reductions.py)

test-sanitizers: $(VENV)/.has-test
	tests/native/sanitize.sh $(BIN)/python $(KERNEL_TESTS) tests/fuzz/graphs/test_search.py \
		$(addprefix tests/engine/runtime/test_,scripts.py varying_shapes.py)

test-clang: $(VENV)/.has-test
	tests/native/clang.sh $(BIN)/python \
		$(addprefix tests/engine/backends/test_,elementwise.py fusion.py precisions.py reductions.py)

test-aarch64: $(VENV)/.has-test
	tests/native/aarch64.sh $(BIN)/python $(KERNEL_TESTS)

test-slurm: $(VENV)/.has-test
	tests/slurm/with_cluster.sh $(BIN)/pytest -m slurm tests/slurm

# OpenBLAS's threads only slow such small tensors down.
fuzz-graphs: $(VENV)/.has-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m tests.fuzz.graphs.search 0 20000

fuzz-trees: $(VENV)/.has-test
	$(BIN)/python -m tests.fuzz.trees.search 0 20000

# `make test` runs a short form of each of these.
fuzz-parsers fuzz-reads test-load test-faults test-limits: export GLOWCFG_LONG := 1

fuzz-parsers: $(VENV)/.has-test
	$(BIN)/pytest --numprocesses=auto tests/fuzz/parsers

fuzz-reads: $(VENV)/.has-test
	$(BIN)/pytest tests/apps/test_tracking.py

test-load: $(VENV)/.has-test
	$(BIN)/pytest --capture=no tests/stress/test_load.py tests/live/test_reloading.py tests/engine/runtime/test_interrupts.py

test-faults: $(VENV)/.has-test
	$(BIN)/pytest tests/stress/test_faults.py tests/stress/test_downloads.py

test-limits: $(VENV)/.has-test
	$(BIN)/pytest tests/stress/test_limits.py

conformance: $(VENV)/.has-test
	$(BIN)/python -m benchmarks.conformance

# One that misses its target fails, but does not stop the others.
bench: models
	status=0; for name in inference precision serving flags trees apps weights published shapes scaling growth diagnosis mending; do \
		$(BIN)/python -m benchmarks.$$name || status=1; \
	done; exit $$status

models: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks.make_models $(MODELS)

clean:
	rm -rf $(VENV) $(VENV)-lowest build dist *.egg-info glowcfg/*.so

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

# Users' compilers may warn of more than ours, so only developers' builds stop at a warning.
$(VENV)/.has-test $(VENV)/.has-bench: export CFLAGS += -Werror

# Compiling every module of the test tools takes far longer than compiling those that are imported.
$(VENV)/.has-test: PIP_OPTIONS := --no-compile

$(VENV)/.has-%: $(SOURCES) | $(BIN)/pip
	@echo "Installing glowcfg[$*] into $(VENV) and building its kernels."
	$(BIN)/pip install --quiet $(PIP_OPTIONS) --editable '.[$*]'
	@touch $@
