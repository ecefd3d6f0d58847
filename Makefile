PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-slow lint gpu-check

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/twostream run quickstart

test: install
	$(BIN)/pytest

test-slow: install
	$(BIN)/pytest -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=platform $(BIN)/lint-imports

# It installs nothing, so that it also runs on a host that has only torch and its like.
gpu-check:
	PYTHONPATH="platform:$$PYTHONPATH" $(firstword $(wildcard $(BIN)/python) $(PYTHON)) \
	  -m benchmarks.gpu_check $(CHECKS)

include cluster/cluster.mk
