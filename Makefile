# From a fresh clone: `make run` trains the digits scenario, and `make test` runs the tests.
# Either first installs the project into $(VENV).
PYTHON ?= python3
VENV ?= .venv
SCENARIO ?= digits
INSTALL ?= $(VENV)/bin/python -m pip install

.PHONY: run test test-slow lint install

run: install
	$(VENV)/bin/fedmdmn run $(SCENARIO)

test: install
	$(VENV)/bin/pytest -n 2 --dist worksteal

test-slow: install
	$(VENV)/bin/pytest -m slow

lint: install
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml setup.py constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
