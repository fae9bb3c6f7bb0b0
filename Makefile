# Each target sets up its environment first. PYTHON chooses the interpreter that it is made from.
PYTHON ?= python3
CLANG ?= clang
MICROMAMBA ?= micromamba
ACCEPTANCE ?= ../shared/acceptance
BIN := .venv/bin
INSTALL := -m pip install --quiet --prefer-binary --disable-pip-version-check --editable

.PHONY: demo test test-library test-graph test-scipy test-tensorflow test-bridges test-arm test-windows lint runtime descriptors bench bench-bridges gpu
.DELETE_ON_ERROR:
.PRECIOUS: .venv-%/installed

demo: .venv/installed-examples
	$(BIN)/python examples/orbits.py

test: .venv/installed-test
	$(BIN)/python -m pytest -n auto --dist worksteal \
		-m "not (library or scipy or graph or tensorflow or bridges)"

test-library: .venv/installed-test
	$(BIN)/python -m pytest -n auto --dist worksteal -m library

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

# These two run on x86-64 Linux. They need micromamba, and qemu-user or Wine. TESTS chooses others.
TESTS ?= @tests/portable.txt

# QEMU ignores a limit on the address space.
test-arm: .venv-arm/installed
	PYTHONPATH='$(CURDIR)/src' .venv-arm/bin/emulated -m pytest $(TESTS) \
		--deselect tests/backends/native/test_runtime.py::test_calls_in_a_small_address_space

# Wine's own C library lacks functions that NumPy calls, so Microsoft's is used. And Python does not
# start there if its output is a file, so it gets a pipe.
test-windows: SHELL := bash
test-windows: private export WINEPREFIX := $(CURDIR)/.venv-windows/wine
test-windows: private export WINEDLLOVERRIDES := ucrtbase=n,b;mscoree,mshtml=
test-windows: private export WINEDEBUG := -all
test-windows: export PYTHONPATH := Z:$(CURDIR)/src;Z:$(CURDIR)/tests/wine
test-windows: .venv-windows/installed
	set -o pipefail; \
	wine .venv-windows/python.exe -m pytest $(TESTS) 2>&1 | cat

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

# Another system's Python, of the same version as ours, with the wheels that its users would get.
VERSION = $(shell $(PYTHON) -c 'import sys; print("%d.%d" % sys.version_info[:2])')
CREATE = $(MICROMAMBA) create --quiet --yes --channel conda-forge --prefix $(CURDIR)/$(@D)
WHEELS = $(PYTHON) -m pip install --quiet --disable-pip-version-check --only-binary :all: --upgrade

# `emulated` gives Python its own name, so that tests can start processes with `sys.executable`.
.venv-arm/installed: pyproject.toml
	$(CREATE) --platform linux-aarch64 python=$(VERSION) sysroot_linux-aarch64=2.28
	$(WHEELS) --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
		--target $(@D)/lib/python$(VERSION)/site-packages ".[portable]"
	printf '#!/bin/sh\nexec qemu-aarch64 -L "%s" -0 "$$0" "%s" "$$@"\n' > $(@D)/bin/emulated \
		"$(CURDIR)/$(@D)/aarch64-conda-linux-gnu/sysroot" "$(CURDIR)/$(@D)/bin/python"
	chmod +x $(@D)/bin/emulated
	@touch $@

.venv-windows/installed: pyproject.toml
	$(CREATE) --platform win-64 python=$(VERSION)
	$(WHEELS) --platform win_amd64 --target $(@D)/Lib/site-packages ".[portable]"
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "loopwise needs Python 3.11 or later, but $(PYTHON) gives: $$($(PYTHON) -V 2>&1)"; \
		echo "Name another one, as in: make $(MAKECMDGOALS) PYTHON=python3.12"; \
		exit 1; } >&2
	$(PYTHON) -m venv --clear .venv
