ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := .venv/Scripts
else
PYTHON ?= python3
BIN := .venv/bin
endif
# Where Box2D has no wheel, its build looks for swig on PATH. The warning is general advice from setuptools.
PIP := PYTHONWARNINGS="ignore:Editable installation" PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m pip install --quiet --constraint constraints.txt

LAYERS := $(filter-out app/ tests/ benchmarks/,$(dir $(wildcard */__init__.py)))

.PHONY: demo test docs install links

demo: .venv/core-installed
	$(BIN)/rlathlon run quickstart

test: install
	$(BIN)/tox

# The site has the pages in the repository's own layout, so that their links work in both.
docs: install links
	@mkdir .links/manual && cp -R CHANGELOG.md CONTRIBUTING.md README.md examples .links/manual
	$(BIN)/python docs/generate.py .links/manual/docs
	$(BIN)/zensical build --strict --clean
	@echo "The site is in site/. To search it, serve it: $(BIN)/zensical serve --dev-addr 127.0.0.1:8000"

install: .venv/installed

# mypy and the layer check cannot follow the folders' mapping in pyproject.toml, so they read links in the installed layout.
links:
	@rm -rf .links && mkdir -p .links/rlathlon
	@ln -s $(addprefix ../../,$(LAYERS) $(filter-out app/__pycache__,$(wildcard app/*))) .links/rlathlon

.venv/core-installed: .venv/prepared
	@echo "Installing rlathlon into .venv; this takes a few minutes, once."
	@$(PIP) --no-build-isolation --editable .
	@touch $@

.venv/installed: .venv/prepared
	@echo "Installing rlathlon with its extras and its tests' tools into .venv; this takes a few minutes, once."
	@$(PIP) --no-build-isolation --editable '.[dev]'
	@$(PIP) --no-deps malmoenv==0.0.8  # Malmo's client, for the tests. It would bring the old gym, which it can do without
	@touch $@ .venv/core-installed

.venv/prepared: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("rlathlon needs Python 3.11 or newer: make PYTHON=python3.11")'
	@$(PYTHON) -c 'import platform, sys; release, _, machine = platform.mac_ver(); release and (machine != "arm64" or int(release.split(".")[0]) < 13) and sys.exit("On a Mac, rlathlon needs Apple silicon and macOS 13 or newer: torch and ale-py have no builds for others.")'
	@test -d $(BIN) || $(PYTHON) -m venv .venv
	@$(PIP) pip setuptools "swig>=4,<5; python_version >= '3.14' or platform_machine == 'aarch64'"
	@touch $@
