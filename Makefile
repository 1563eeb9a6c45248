PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
READY := .venv/.ready
DOCS_READY := .venv/.docs-ready

.PHONY: run test lint verify bench docs examples gallery

run: $(READY)  ## Kolmogorov flow, from solver to report
	$(BIN)/symred run kolmogorov

test: $(READY)  ## The quick tests, and the examples in docstrings
	$(BIN)/pytest -q -n 2
	$(BIN)/pytest -q --doctest-modules symred plugins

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

docs: $(DOCS_READY)  ## The reference of settings, then the manual as a site in site/
	$(BIN)/python -c "from symred.app.config.reference import *; print(reference_page(), end='')" > docs/settings.md
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

examples: $(DOCS_READY)  ## Run the manual's Python blocks, the gallery and the notebook
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 -m manual tests/manual

gallery: $(DOCS_READY)  ## Redraw the gallery's figures, and the notebook's outputs
	cd docs/figures/gallery && for example in $(abspath $(wildcard examples/gallery/*.py)); do \
		$(abspath $(BIN))/python $$example || exit; done
	TQDM_DISABLE=1 $(BIN)/jupyter-execute --inplace examples/gallery/chaos.ipynb

$(READY): pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

$(DOCS_READY): $(READY)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[docs]"
	touch $@
