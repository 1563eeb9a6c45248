PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: run test lint verify bench docs

run: $(READY)  ## Kolmogorov flow, from solver to report
	$(BIN)/symred run kolmogorov

test: $(READY)  ## The quick tests
	$(BIN)/pytest -q -n 2

lint: $(READY)  ## Style, types and the import rules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

verify: $(READY)  ## The full-size acceptance checks
	$(BIN)/pytest -s -m acceptance tests/acceptance

bench: $(READY)  ## The benchmarks; run them on an idle machine
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[bench]"
	$(BIN)/pytest -s -m benchmark tests/benchmarks

docs: $(READY)  ## Regenerate the reference of settings
	$(BIN)/python -c "from symred.app.config.reference import *; print(reference_page(), end='')" > docs/settings.md

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
