PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint installs

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[all,dev]'
	touch $@

demo: install
	$(BIN)/softgauge demo

test: install
	$(BIN)/pytest -n 2 --dist loadfile

installs:
	PYTHON=$(PYTHON) tests/installs.sh

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
