# Needs only Python and make. uv finds or fetches the version in .python-version, unless PYTHON= names an interpreter.
TOOLS := .tools
UV := $(TOOLS)/bin/uv
BIN := .venv/bin
READY := .venv/.ready
LOWEST := .lowest
SB3 := .sb3
export UV_PYTHON := $(or $(PYTHON),$(shell cat .python-version))
ARGS ?= env=hopper algo=aggrevated_ilqg

.PHONY: train setup test test-lowest test-sb3 lint docs bench bench-control bench-speed bench-scaling bench-tuning kills

train: $(READY)
	$(BIN)/dpi train $(ARGS)

setup: $(READY)

test: $(READY)
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

# The built package, with each library that it declares at the lowest version allowed.
test-lowest: | $(UV)
	$(UV) venv --quiet --clear $(LOWEST)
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
	$(or $(PYTHON),python3) -m venv $(TOOLS)
	$(TOOLS)/bin/pip install --quiet uv

$(READY): pyproject.toml uv.lock | $(UV)
	$(UV) sync --frozen
	touch $@

# PyTorch is large, so it gets an environment of its own.
$(SB3)/.ready: pyproject.toml uv.lock | $(UV)
	UV_PROJECT_ENVIRONMENT=$(SB3) $(UV) sync --quiet --frozen --no-compile-bytecode --extra sb3
	touch $@

-include scripts/*.mk
