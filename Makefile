# Each target creates .venv and installs what it needs. Choose the interpreter with PYTHON=.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 VECLIB_MAXIMUM_THREADS=1

.PHONY: demo test test-oldest lint docs package bench

demo: $(VENV)/.with-plot
	$(BIN)/python examples/quickstart.py

test: $(VENV)/.with-test
	$(ONE_THREAD) $(BIN)/python -m pytest -n logical --dist worksteal

# The lowest versions that setup.cfg allows. They have wheels for Python 3.11 and 3.12 only.
test-oldest: $(VENV)/.with-package
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(VENV)-oldest
	$(BIN)/uv pip install --quiet --python $(VENV)-oldest --resolution lowest-direct --editable ".[test]"
	$(ONE_THREAD) $(VENV)-oldest/bin/python -m pytest -n logical --dist worksteal

lint: $(VENV)/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.with-docs
	rm -rf docs/_build docs/reference
	$(BIN)/sphinx-build --quiet --fail-on-warning --keep-going docs docs/_build/html

package: $(VENV)/.with-package
	rm -rf dist
	$(BIN)/python -m build --quiet
	sh .ci/check-install $(BIN)/python dist/*.whl dist/*.tar.gz "git+file://$(CURDIR)"

# Choose suites with SUITES="fits scaling". `python -m benchmarks --help` lists them.
bench: $(VENV)/.peers
	$(BIN)/python -m benchmarks $(SUITES)

$(VENV)/.peers: benchmarks/requirements.txt $(VENV)/.with-sklearn
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

# $(VENV)/.with-NAME records that the package is installed with the extra NAME of setup.cfg.
$(VENV)/.with-%: setup.cfg pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	touch $@
