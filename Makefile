PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

.PHONY: demo test lint install

demo: install
	cd MNIST && "$(BIN)/python" gen_diff.py lighting 1 0.1 10 20 50 0

# The tests of one file share models or a Ray cluster, so a file stays in one process.
test: lint
	"$(BIN)/python" -m pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/.dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports" --no-cache

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv "$(VENV)"
	"$(BIN)/python" -m pip install --quiet -r requirements.txt
	touch "$@"

$(VENV)/.dev: $(VENV)/.installed
	"$(BIN)/python" -m pip install --quiet -e ".[dev]"
	touch "$@"
