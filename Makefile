PYTHON ?= python3
OLDEST_PYTHON ?= python3.10
EXTRAS ?= flight bags cluster policy blender tensorrt-rtx tensorrt
OUT ?= runs/demo
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint bench check-wheel check-runtime check-install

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
	$(BIN)/python -m benchmarks.suite $(ARGS)

# Each of these installs gateseg outside the checkout, and uses it with the network watched.
check-wheel: .venv/installed
	scripts/check_install.sh smoke $(BIN)/python

check-runtime:
	scripts/check_install.sh runtime $(OLDEST_PYTHON)

check-install:
	scripts/check_install.sh wheel $(PYTHON) $(EXTRAS)
	scripts/check_install.sh git $(PYTHON)

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

# dscamera asks for the desktop build of OpenCV, which would overwrite the headless one.
.venv/installed-dev: .venv/installed
	$(PIP) --editable '.[dev]'
	$(PIP) --no-deps dscamera
	touch $@
