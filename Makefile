PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
FLOORS ?= .venv-floors
FLOOR_TESTS ?= tests/test_model_files.py tests/test_keras_files.py tests/test_converted.py

.PHONY: demo test test-fast test-floors lint install

demo: install
	cd MNIST && "$(BIN)/python" gen_diff.py lighting 1 0.1 10 20 50 0

# The tests of one file share models or a Ray cluster, so a file stays in one process.
# Many tests start a process, which would compile the library anew where bytecode is not written.
test: lint
	"$(BIN)/python" -m compileall -q common
	"$(BIN)/python" -m pytest --numprocesses 2 --dist loadfile

test-fast: $(VENV)/.dev
	"$(BIN)/python" -m pytest --numprocesses 2 --dist loadfile -m "not slow"

# Model files, with the oldest libraries that pyproject.toml allows, in an environment of their own.
test-floors:
	$(PYTHON) -m venv --clear "$(FLOORS)"
	"$(FLOORS)/bin/python" -m pip install --quiet uv pytest hypothesis
	"$(FLOORS)/bin/uv" pip install --python "$(FLOORS)" --resolution lowest-direct \
		-e ".[onnx,tflite]"
	"$(FLOORS)/bin/python" -m pytest $(FLOOR_TESTS)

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
