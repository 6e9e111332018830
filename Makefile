# Each target installs what it needs into a virtual environment in this folder.
# Building requires Python 3.11+ and a C++17 compiler.
PYTHON ?= python3
MPI ?= mpich
VENV ?= .venv$(if $(filter-out mpich,$(MPI)),-$(MPI))
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

KERNELS := CMakeLists.txt $(wildcard runtime/kernels/*)
WORKERS ?= 2
PYTHON_VERSIONS ?= 3.12 3.13
COMPILER_TESTS := $(wildcard tests/*/test_compil*.py)
SLURM_PACKAGES := slurmctld slurmd slurm-client libpmix2

.PHONY: demo test test-pythons test-dask test-slurm test-kills lint fuzz bench bench-all package-check clean

demo: $(VENV)/with-draw
	$(BIN)/python examples/demo.py build/demo/docked
	$(BIN)/mrgraph screen build/demo/docked --output build/demo/hits --overwrite -n 2

# Tests start many processes. With PYTHONDONTWRITEBYTECODE set, each would compile the sources anew.
test: $(VENV)/with-test
	$(BIN)/python -m compileall -q mrgraph lowering runtime tests/support tests/mpi
	$(BIN)/python -m pytest -n $(WORKERS) --dist loadgroup $(TESTS)

# Syntax trees, `sum` and Unicode differ between versions. A version that is not installed is skipped.
test-pythons:
	for version in $(PYTHON_VERSIONS); do \
		python=$$(PYENV_VERSION=$$version python$$version -c 'import sys; print(sys.executable)'); \
		if [ -z "$$python" ]; then echo "Python $$version is not installed"; continue; fi; \
		$(MAKE) test PYTHON=$$python VENV=.venv-$$version TESTS='$(COMPILER_TESTS)' || exit; \
	done

# This runs Dask's own tests on mr.dask_get. SUITES takes suite names and pytest's options.
test-dask: $(VENV)/with-test
	timeout 1h $(BIN)/mpiexec -n 2 $(BIN)/python tests/support/check_dask_suite.py $(SUITES)

# This needs Debian's apt, but installs nothing: the packages are only unpacked into build/slurm.
test-slurm: $(VENV)/with-test build/slurm/unpacked
	$(BIN)/python -m compileall -q mrgraph lowering runtime
	tests/slurm/private_slurm.sh build/slurm $(BIN)/python -m pytest tests/slurm/check_slurm.py

# This kills resumable jobs at random moments. KILLS takes their number, and options.
test-kills: $(VENV)/with-test
	$(BIN)/python -m compileall -q mrgraph lowering runtime
	$(BIN)/python tests/support/kill_and_resume.py $(KILLS)

# -S leaves out the editable install's hook, which would show the whole checkout as the package.
lint: $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=$$(echo $(BIN)/../lib/python*/site-packages) $(BIN)/python -S $(BIN)/lint-imports

# The sanitizers' runtime must load before Python.
SANITIZED = LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc .venv-fuzz/bin/python

# FUZZ takes a seed and a number of rounds.
fuzz:
	$(PYTHON) -m venv .venv-fuzz
	.venv-fuzz/bin/python -m pip install --quiet . -C build-dir=build/fuzz \
		-C cmake.define.MRGRAPH_SANITIZE=ON -C cmake.build-type=RelWithDebInfo -C install.strip=false
	$(SANITIZED) tests/support/fuzz_kernels.py $(FUZZ)
	$(SANITIZED) tests/support/fuzz_compiler.py $(FUZZ)

# JOBS takes job names and options. BASELINE takes a git revision to compare with the working tree.
bench: $(VENV)/with-bench
	$(BIN)/python benchmarks/run.py $(if $(BASELINE),--baseline '$(BASELINE)') $(JOBS)

# This goes on where an earlier run stopped. SECTIONS takes section names and options.
bench-all: $(VENV)/with-bench
	$(BIN)/python benchmarks/everything.py $(SECTIONS)

package-check: $(VENV)/with-test
	$(BIN)/python tests/support/check_package.py $(SOURCES)

clean:
	rm -rf build dist .venv .venv-*

# apt names the packages that an install would add. Slurm looks for PMIx by the name of a link that
# only the large development package has.
build/slurm/unpacked:
	mkdir -p $(@D)/packages
	cd $(@D)/packages && apt-get download $(SLURM_PACKAGES) $$(apt-get install --simulate \
		--no-install-recommends $(SLURM_PACKAGES) | awk '/^Inst/ {print $$2}')
	for package in $(@D)/packages/*.deb; do dpkg -x $$package $(@D) || exit; done
	cd $(@D)/usr/lib/*/pmix2/lib && ln -sf libpmix.so.2 libpmix.so
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The install is editable, so it is repeated only when the kernels or pyproject.toml change.
$(VENV)/with-%: pyproject.toml $(KERNELS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$(MPI),$*]'
	touch $@
