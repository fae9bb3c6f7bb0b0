# Each target sets up its environment first. PYTHON chooses the interpreter that it is made from.
PYTHON ?= python3
CLANG ?= clang
ACCEPTANCE ?= ../shared/acceptance
BIN := .venv/bin
INSTALL := -m pip install --quiet --prefer-binary --disable-pip-version-check --editable

.PHONY: demo test test-graph test-scipy test-tensorflow test-bridges lint runtime descriptors bench bench-bridges gpu
.DELETE_ON_ERROR:
.PRECIOUS: .venv-%/installed

demo: .venv/installed-examples
	$(BIN)/python examples/orbits.py

test: .venv/installed-test
	$(BIN)/python -m pytest -n auto --dist worksteal -m "not tensorflow and not bridges and not scipy and not graph"

test-graph: .venv/installed-test
	$(BIN)/python -m pytest -n auto --dist worksteal -m "graph and not tensorflow"

test-scipy: .venv/installed-test
	$(BIN)/python -m pytest -n auto --dist worksteal -m scipy

# TensorFlow starts threads and changes how exceptions pickle, so its tests have their own process.
test-tensorflow: .venv/installed-test .venv/installed-tensorflow
	$(BIN)/python -m pytest -m tensorflow

# PyTorch and JAX are large too, and have an environment of their own.
test-bridges: .venv-bridges/installed
	.venv-bridges/bin/python -m pytest -m bridges tests/bridges tests/test_docs.py

lint: .venv/installed-lint .venv/installed-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Run this after editing the runtime's C, and commit what it generates.
runtime:
	$(PYTHON) -m tools.build_runtime $(CLANG)

bench: .venv-bench/installed
	.venv-bench/bin/python -m benchmarks.run $(FLAGS)

bench-bridges: .venv-bridges/installed
	.venv-bridges/bin/python -m benchmarks.bridges $(FLAGS)

gpu: .venv-gpu/installed
	.venv-gpu/bin/python -c 'from loopwise.backends.cuda import device; device.cupy()'
	.venv-gpu/bin/python -m pytest tests/backends/cuda
ifneq ($(wildcard $(ACCEPTANCE)),)
	.venv-gpu/bin/python $(ACCEPTANCE)/check.py values --backend cuda
	.venv-gpu/bin/python $(ACCEPTANCE)/check.py gradients --backend cuda
endif
	.venv-gpu/bin/python -m benchmarks.gpu

descriptors: .venv-protoc/installed
	.venv-protoc/bin/python -m grpc_tools.protoc --proto_path=tools graphdef.proto \
		--descriptor_set_out=src/loopwise/graph/schema.binpb

# The stem names an extra in pyproject.toml.
.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python $(INSTALL) ".[$*]"
	@touch $@

# The peers and protoc are large and pin versions, so they get environments of their own.
.venv-%/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python $(INSTALL) ".[$*]"
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "loopwise needs Python 3.11 or later, but $(PYTHON) gives: $$($(PYTHON) -V 2>&1)"; \
		echo "Name another one, as in: make $(MAKECMDGOALS) PYTHON=python3.12"; \
		exit 1; } >&2
	$(PYTHON) -m venv --clear .venv
