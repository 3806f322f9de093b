PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/plot.installed
	$(BIN)/python examples/demo.py

test: .venv/dev.installed
	$(BIN)/python -m pytest -n 2 --dist worksteal

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/bench.installed
	$(BIN)/python -m bench

# One stamp for each extra in pyproject.toml.
.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv
