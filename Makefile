PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
BENCHMARKS := $(basename $(notdir $(shell grep -l __main__ benchmarks/*.py)))

# The install compiles nothing ahead, so each module must be cached when it is first imported.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-all lint docs bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev]'
	touch $@

demo: install
	mkdir -p runs
	$(BIN)/python -m examples.braid3.data > runs/braid3.csv
	$(BIN)/python -m examples.braid3.data --unseen > runs/braid3_unseen.csv
	$(BIN)/algebra-dsl train examples/braid3/model.alg --data runs/braid3.csv \
		--validation runs/braid3_unseen.csv --out runs/demo --force
	$(BIN)/algebra-dsl check runs/demo

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal --quiet $(TEST_FLAGS)

test-all: TEST_FLAGS = --every-case
test-all: test

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: install
	$(BIN)/python -m docs.build_api

bench: install
	set -e; for name in $(BENCHMARKS); do echo "== $$name"; $(BIN)/python -m benchmarks.$$name; done
