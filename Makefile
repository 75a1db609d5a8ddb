# Each target installs what it needs into .venv. `make up ARGS="--port 9000"` passes flags on.
PYTHON ?= python3
# One worker more than two cores can keep busy, because many tests wait for a deadline or for another process.
JOBS ?= 3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt
# Some tests run make themselves, and must not inherit this one's flags.
PYTEST := env -u MAKEFLAGS $(BIN)/pytest -q --durations=8
# tests/schedule.py forms the groups and gives their order.
WORKERS := -n $(JOBS) --dist loadgroup --no-loadscope-reorder
REQUIREMENTS := pyproject.toml constraints.txt $(wildcard requirements*.txt */requirements*.txt */*/requirements*.txt)

# The tests start hundreds of processes, each several times slower without cached bytecode.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: up docs test test-slow test-tools test-docker lint constraints

up: .venv/service
	$(BIN)/envhost up $(ARGS)

test: .venv/dev
	$(PYTEST) $(WORKERS) -m "not slow and not docker"

# The container tests mostly wait, so they run beside the others. Each half prints its results when it ends.
test-slow: .venv/slow
	$(MAKE) --no-print-directory --jobs=2 --output-sync=target test-tools test-docker

test-tools: .venv/slow
	$(PYTEST) $(WORKERS) -m "slow and not docker"

test-docker: .venv/dev
	$(BIN)/python -m tests.foreign.image
	$(ENVHOST_TEST_DOCKER_WRAPPER) $(PYTEST) -m docker

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Writes the generated pages of the reference, and builds the manual as a site in build/site.
docs: .venv/docs
	$(BIN)/python -m docsite
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

# Pins what is installed in .venv.
constraints:
	$(BIN)/uv pip freeze --quiet --python $(BIN)/python --exclude-editable | sed 's/+cpu$$//' | grep -v '^pip==' > constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

.venv/service: $(REQUIREMENTS) | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

.venv/dev: $(REQUIREMENTS) | $(BIN)/uv
	$(INSTALL) --compile-bytecode --editable '.[dev,postgres]'
	touch $@

.venv/docs: .venv/dev
	$(INSTALL) --requirement requirements-docs.txt
	touch $@

# torch comes through pip, whose settings can name a build for this machine.
.venv/slow: .venv/dev
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt torch
	$(INSTALL) --compile-bytecode --editable '.[dev,postgres,train,reasoning-gym]' --requirement requirements-slow.txt
	touch $@
