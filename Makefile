PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint install benchmark faults constraints

demo: .venv/server.stamp
	$(BIN)/dueprocess demo

# Tests of the service mostly wait, so more workers than cores pay. Each may take 2 GB. tests/conftest.py sets the order.
WORKERS ?= 4

test: .venv/dev.stamp
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n $(WORKERS) --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/server.stamp

RUNS ?= ../shared/data/tau-bench/gpt-4o-airline.json.gz

benchmark: .venv/dev.stamp
	$(BIN)/python -m benchmarks.speed $(RUNS) $(ARGS)

faults: .venv/dev.stamp
	$(BIN)/python -m benchmarks.faults $(ARGS)

# Pins the newest versions that fit together.
constraints: .venv/pip.stamp
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --group dev --no-header --no-annotate \
		--upgrade pyproject.toml -o .venv/pins.txt
	sed 's/ ;.*//' .venv/pins.txt > constraints.txt

# The pip that comes with Python 3.11 is too old to install a dependency group.
.venv/pip.stamp:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	@touch $@

.venv/server.stamp: .venv/pip.stamp pyproject.toml constraints.txt
	@echo "Installing Dueprocess into .venv; the first time this downloads about 400 MB."
	$(BIN)/pip install --quiet -c constraints.txt -e '.[server]'
	@touch $@

.venv/dev.stamp: .venv/server.stamp
	$(BIN)/pip install --quiet -c constraints.txt -e '.[server,all]' --group dev
	@touch $@
