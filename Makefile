PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo check test test-flink test-slow lint benchmark

demo: .venv/.product
	$(BIN)/beam-pipeline --output out/sample --overwrite

# Lint, and the tests that need no server, download or whole job. The property tests try fewer examples here.
check: lint
	SHARE_OF_EXAMPLES=0.2 $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 -m 'not integration and not flink and not slow'

test: .venv/.tools
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 4

test-flink: .venv/.tools
	$(BIN)/pytest -q -m flink

test-slow: .venv/.tools
	$(BIN)/pytest -q -m slow

lint: .venv/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.tools
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv

.venv/.product: setup.py pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/.tools: setup.py pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]' pip
	@touch $@ .venv/.product
