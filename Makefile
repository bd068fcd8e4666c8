PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint wheel

demo: $(VENV)/.package
	$(BIN)/python -m mixmax_sb.demo results/demo

# The Hub's client overflows on a timeout of weeks, which some environments set for "none".
test: $(VENV)/.dev
	OMP_NUM_THREADS=1 HF_HUB_ETAG_TIMEOUT=300 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.package: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e ".[dev]"
	touch $@ $(VENV)/.package

# Install a wheel elsewhere, and use its hparams, recipes and benchmarks from outside the checkout.
wheel: $(VENV)/.dev
	rm -rf build
	$(BIN)/python -m pip install --no-deps --target build/installed .
	cd build/installed && $(abspath $(BIN))/python -c "import mixmax_sb.recipes.benchmark as b; assert 'installed' in b.__file__ and 'installed' in b.enhancing.__file__"
	cd build/installed && $(abspath $(BIN))/python -m mixmax_sb.demo demo
	cd build/installed && $(abspath $(BIN))/python -m mixmax_sb train --data_folder=demo --system=papers --em_epochs=1
	cd build/installed && $(abspath $(BIN))/python -m mixmax_sb export --trained=results/gmm --variant=max_pla
