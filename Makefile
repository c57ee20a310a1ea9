PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test install

demo: install
	$(BIN)/rlathlon run quickstart

test: install
	$(BIN)/tox

# mypy and the layer check can only follow a strict editable install, which links each file by name.
# Linking takes seconds, so it is repeated every time and never misses a new file.
install: .venv/installed
	$(PIP) --no-deps --no-build-isolation --editable . --config-settings editable_mode=strict

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("rlathlon needs Python 3.11 or newer: make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	@echo "Installing the dependencies into .venv; this takes a few minutes, once."
	$(PIP) pip setuptools
	$(PIP) --no-build-isolation --editable '.[dev]'
	$(PIP) --no-deps malmoenv==0.0.8  # Malmo's client, for the tests. It would bring the old gym, which it can do without
	touch $@
