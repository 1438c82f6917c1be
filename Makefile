PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
DEV := .venv/.installed-dev
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c requirements.lock -e
FOLDERS := agents api cli daemon offline results sandbox scoring state streams web

.PHONY: demo run test quick lint types imports check lock

# `make demo DB=FILE` keeps the database.
DB :=
demo: $(READY)
	@$(BIN)/cruxd demo $(if $(DB),--db "$(DB)")

run: $(READY)
	@$(BIN)/cruxd run

test: $(DEV)
	$(BIN)/pytest -q -n 2 --dist loadscope

quick: $(DEV)
	$(BIN)/pytest -q -n 2 --dist loadscope -m "not slow"

check: lint types imports

lint: $(DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

types: $(DEV) build/src/cruxd
	$(BIN)/mypy -p cruxd

imports: $(DEV) build/src/cruxd
	PYTHONPATH=build/src $(BIN)/lint-imports --no-cache --no-logo

# Needs uv. Run it after changing the dependencies in pyproject.toml.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-annotate \
		--custom-compile-command "make lock" pyproject.toml -o requirements.lock

$(READY): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "cruxd needs Python 3.11 or later: try make PYTHON=python3.11")'
	@echo "Installing into .venv; the first time takes a minute or two." >&2
	@$(PYTHON) -m venv .venv
	@$(INSTALL) .
	@touch $@

$(DEV): $(READY)
	@echo "Installing the tools for tests and checks." >&2
	@$(INSTALL) ".[dev]"
	@touch $@

# Static tools cannot follow setuptools' package-dir table, so lay the folders out as installed.
build/src/cruxd:
	mkdir -p $@
	touch $@/__init__.py
	for folder in $(FOLDERS); do ln -s ../../../$$folder $@/$$folder; done
