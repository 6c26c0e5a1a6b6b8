PYTHON ?= python3
OLDEST_PYTHON ?= python3.10
OUT ?= runs/demo
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint bench check-runtime

demo: .venv/installed
	$(BIN)/gateseg build quickstart --out $(OUT) --overwrite

test: .venv/installed-dev
	$(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python benchmarks/composites.py
	$(BIN)/python benchmarks/latency.py
	$(BIN)/python benchmarks/race.py

# The install without torch, on the oldest Python, in an environment of its own.
check-runtime:
	scripts/check_runtime.sh $(OLDEST_PYTHON)

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

# dscamera asks for the desktop build of OpenCV, which would overwrite the headless one.
.venv/installed-dev: .venv/installed
	$(PIP) --editable '.[dev]'
	$(PIP) --no-deps dscamera
	touch $@
