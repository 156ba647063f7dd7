# Needs only Python 3.11 to 3.13 and make. PYTHON= chooses the interpreter.
PYTHON ?= python3
TOOLS := .tools
UV := $(TOOLS)/bin/uv
BIN := .venv/bin
READY := .venv/.ready
LOWEST := .lowest
SB3 := .sb3
ARGS ?= env=hopper algo=aggrevated_ilqg

.PHONY: train setup test test-lowest test-sb3 lint docs bench bench-control bench-speed bench-scaling bench-tuning kills

train: $(READY)
	$(BIN)/dpi train $(ARGS)

setup: $(READY)

test: $(READY)
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

# The built package, with each library that it declares at the lowest version allowed.
test-lowest: | $(UV)
	$(UV) venv --quiet --clear --python $(TOOLS)/bin/python $(LOWEST)
	$(UV) pip install --quiet --python $(LOWEST)/bin/python --no-compile-bytecode --resolution lowest-direct \
		--requirements pyproject.toml $(addprefix --extra ,onnx slurm tensorboard video) .
	$(LOWEST)/bin/python scripts/smoke.py

# The import fails loudly where the tests would only be skipped.
test-sb3: $(SB3)/.ready
	$(SB3)/bin/python -c "import stable_baselines3"
	$(SB3)/bin/pytest -q $$(grep -rl --include='test_*.py' 'importorskip("stable_baselines3' tests)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/python scripts/settings_page.py > docs/settings.md

# Hours on two cores. Each part is a target of its own: see docs/performance.md.
bench: bench-control bench-speed bench-scaling bench-sweeps bench-export bench-tuning bench-returns

bench-control: $(READY)
	$(BIN)/python scripts/bench_control.py

bench-speed: $(READY) .peers/.ready
	$(BIN)/python scripts/bench_speed.py

bench-scaling: $(READY)
	$(BIN)/python scripts/bench_scaling.py

bench-tuning: $(READY)
	$(BIN)/python scripts/bench_tuning.py

kills: $(READY)
	$(BIN)/python scripts/kill_runs.py

$(UV):
	$(PYTHON) -m venv $(TOOLS)
	$(TOOLS)/bin/pip install --quiet uv

$(READY): pyproject.toml uv.lock | $(UV)
	$(UV) sync --frozen --python $(TOOLS)/bin/python
	touch $@

# PyTorch is large, so it gets an environment of its own. pip installs it, so that pip's settings can name a CPU build.
$(SB3)/.ready: pyproject.toml uv.lock | $(UV)
	$(TOOLS)/bin/python -m venv $(SB3)
	$(SB3)/bin/pip install --quiet --no-compile torch==2.13.0
	$(UV) export --quiet --frozen --no-dev --no-hashes --extra sb3 --prune torch --output-file $(SB3)/requirements.txt
	$(UV) pip install --quiet --python $(SB3)/bin/python --no-compile-bytecode --requirements $(SB3)/requirements.txt pytest
	touch $@

-include scripts/*.mk
