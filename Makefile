# Each target creates .venv and installs what it needs. Choose the interpreter with PYTHON=.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 VECLIB_MAXIMUM_THREADS=1

.PHONY: demo test lint

demo: $(VENV)/.with-plot
	$(BIN)/python examples/quickstart.py

test: $(VENV)/.with-test
	$(ONE_THREAD) $(BIN)/python -m pytest -n logical --dist worksteal

lint: $(VENV)/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

# $(VENV)/.with-NAME records that the package is installed with the extra NAME of setup.cfg.
$(VENV)/.with-%: setup.cfg pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	touch $@
