PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test test-slow test-lowest lint kafka bench weights

demo: .venv/installed
	$(BIN)/driftd demo

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m 'not slow'

test-slow: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m slow

# In an environment of its own, with each dependency at the lowest version that pyproject.toml allows.
test-lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	grep -oE '[a-z0-9-]+>=[0-9.]+' pyproject.toml | sed 's/>=/==/' > .venv-lowest/lowest.txt
	.venv-lowest/bin/pip install --quiet --constraint .venv-lowest/lowest.txt --editable '.[dev]'
	.venv-lowest/bin/pytest --numprocesses 2 --dist worksteal -m 'not slow'

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

kafka: .venv/installed
	PYTHONPATH=tests $(BIN)/python -m support.broker

bench: .venv/installed-bench
	PYTHONPATH=tests $(BIN)/python -m benchmarks $(ONLY)

weights: .venv/installed-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/python tools/pretrain.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[$*]'
	touch $@
