# Each target sets up .venv first. PYTHON chooses the interpreter that it is made from.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint
.DELETE_ON_ERROR:

demo: .venv/installed-examples
	$(BIN)/python examples/orbits.py

test: .venv/installed-test
	$(BIN)/python -m pytest -n auto --dist worksteal

lint: .venv/installed-lint .venv/installed-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The stem names an extra in pyproject.toml.
.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "loopwise needs Python 3.11 or later, but $(PYTHON) gives: $$($(PYTHON) -V 2>&1)"; \
		echo "Name another one, as in: make $(MAKECMDGOALS) PYTHON=python3.12"; \
		exit 1; } >&2
	$(PYTHON) -m venv --clear .venv
