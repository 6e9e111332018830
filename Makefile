# Each target sets up all it needs, in a virtual environment here. It takes Python 3.11+ and C++17.
PYTHON ?= python3
MPI ?= mpich
VENV ?= .venv$(if $(filter-out mpich,$(MPI)),-$(MPI))
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

KERNELS := CMakeLists.txt $(wildcard runtime/kernels/*)

.PHONY: demo test lint bench package-check clean

demo: $(VENV)/with-draw
	$(BIN)/mpiexec -n 2 $(BIN)/python examples/demo.py build/demo

test: $(VENV)/with-test
	$(BIN)/python -m pytest $(TESTS)

lint: $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/with-bench
	$(BIN)/python benchmarks/run.py $(JOBS)

package-check: $(VENV)/with-test
	$(BIN)/python tests/check_package.py $(SOURCES)

clean:
	rm -rf build dist .venv .venv-*

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# An editable install: only a change to the kernels calls for another.
$(VENV)/with-%: pyproject.toml $(KERNELS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$(MPI),$*]'
	touch $@
