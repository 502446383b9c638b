# `make demo` and `make test` do all their own set-up on Debian and Ubuntu.

BIN := .venv/bin
JOBS ?= auto

.PHONY: demo test lint format programs lock

demo: programs .venv/ready
	@$(BIN)/superagent demo $(DEMO)

test: programs lint
	$(BIN)/pytest -q -n $(JOBS)

lint: .venv/ready-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/ready-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

programs:
	@sh scripts/install-programs.sh

# requirements.txt pins every version, and names no address.
lock: .venv/ready
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		pyproject.toml -o requirements.txt

.venv/ready: pyproject.toml requirements.txt | programs
	@sh scripts/install-python.sh .
	@touch $@

.venv/ready-dev: .venv/ready
	@sh scripts/install-python.sh '.[dev]'
	@touch $@
