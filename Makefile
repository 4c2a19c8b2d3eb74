PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
AGENTS := .tools/agents
TASK_MASTER := .tools/task-master
PEERS := .tools/peers
GITHUB_API := .tools/github-api
OPENAPI_VERSION := 24.0.0
GRAPHQL_VERSION := 16.0.0
GITHUB_API_STAMP := $(GITHUB_API)/.installed-$(OPENAPI_VERSION)-$(GRAPHQL_VERSION)
LOWEST := .venv-lowest

.PHONY: demo test quick lint lowest tools docs bench

demo: $(VENV)/.ralph
	$(BIN)/ralph demo

test: lint lowest tools
	$(BIN)/pytest -n auto --dist worksteal

quick: $(VENV)/.dev
	$(BIN)/pytest -n auto -m "not real and not slow"

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/python scripts/lowest.py

docs: $(VENV)/.ralph
	$(BIN)/python scripts/reference.py

bench: $(VENV)/.dev $(if $(shell command -v npm),$(PEERS)/.installed)
	$(BIN)/python -m benchmarks

tools: $(if $(shell command -v npm),$(AGENTS)/.installed $(TASK_MASTER)/.installed $(GITHUB_API_STAMP))

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.ralph: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

$(LOWEST)/.installed: $(VENV)/.dev
	rm -rf $(LOWEST)
	$(BIN)/uv venv --quiet --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST)/bin/python --resolution lowest-direct \
		--requirement pyproject.toml --all-extras --editable .
	touch $@

# GitHub's descriptions of its API. The tests need one file of each package, and the first has 400 MB of others.
$(GITHUB_API_STAMP):
	rm -rf $(@D)
	mkdir -p $(@D)
	cd $(@D) && npm pack --silent @octokit/openapi@$(OPENAPI_VERSION) @octokit/graphql-schema@$(GRAPHQL_VERSION)
	tar -xzf $(@D)/octokit-openapi-*.tgz -C $(@D) --strip-components=2 package/generated/api.github.com.json
	tar -xzf $(@D)/octokit-graphql-schema-*.tgz -C $(@D) --strip-components=1 package/schema.json
	rm $(@D)/*.tgz
	touch $@

$(AGENTS)/.installed: tests/real/package.json
$(TASK_MASTER)/.installed: tests/real/task-master/package.json
$(TASK_MASTER)/.installed: NPM_FLAGS := --ignore-scripts --omit=optional  # Task Master would bring two agents.
$(PEERS)/.installed: benchmarks/package.json
$(AGENTS)/.installed $(TASK_MASTER)/.installed $(PEERS)/.installed:
	mkdir -p $(@D)
	cp $^ $(@D)/
	npm install --prefix $(@D) --no-audit --no-fund --no-package-lock $(NPM_FLAGS)
	touch $@
