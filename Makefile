PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
AGENTS := .tools/agents

.PHONY: demo test quick lint tools docs bench

demo: $(VENV)/.ralph
	$(BIN)/ralph demo

test: lint tools
	$(BIN)/pytest -n auto

quick: $(VENV)/.dev
	$(BIN)/pytest -n auto -m "not real and not slow"

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

tools: $(if $(shell command -v npm),$(AGENTS)/.installed)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.ralph: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

$(AGENTS)/.installed: tests/real/package.json
	mkdir -p $(AGENTS)
	cp $< $(AGENTS)/
	npm install --prefix $(AGENTS) --no-audit --no-fund --no-package-lock
	touch $@
