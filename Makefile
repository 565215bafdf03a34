BIN := .venv/bin
# uv, where there is one, installs in a third of pip's time.
PIP_INSTALL := $(if $(shell command -v uv),uv pip install --python $(BIN)/python --compile-bytecode,$(BIN)/python -m pip install)
export PYTHON

.PHONY: install demo test check lint installs

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt .python-version
	test -x $(BIN)/python$$(cat .python-version) || { python=$$(scripts/find-python) && "$$python" -m venv --clear .venv; }
	$(PIP_INSTALL) --constraint constraints.txt --editable '.[all,dev]'
	touch $@

demo: install
	$(BIN)/softgauge demo

# Three workers for two cores, since many tests wait for a server.
test: install
	$(BIN)/pytest -n 3 --dist loadgroup --no-loadscope-reorder

check: lint
	$(BIN)/pytest -n 2 --dist loadfile -m 'not slow'

installs:
	tests/installs.sh

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
