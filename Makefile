# Needs only Python 3.11 to 3.13 and make. PYTHON= chooses the interpreter.
PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin
READY := .venv/.ready
ARGS ?= env=hopper algo=aggrevated_ilqg

.PHONY: train setup test lint docs bench bench-control bench-speed bench-scaling kills

train: $(READY)
	$(BIN)/dpi train $(ARGS)

setup: $(READY)

test: $(READY)
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/python scripts/settings_page.py > docs/settings.md

# Hours on two cores. Each part is a target of its own: see docs/performance.md.
bench: bench-control bench-speed bench-scaling bench-sweeps bench-export bench-returns

bench-control: $(READY)
	$(BIN)/python scripts/bench_control.py

bench-speed: $(READY) .peers/.ready
	$(BIN)/python scripts/bench_speed.py

bench-scaling: $(READY)
	$(BIN)/python scripts/bench_scaling.py

kills: $(READY)
	$(BIN)/python scripts/kill_runs.py

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv

$(READY): pyproject.toml uv.lock | $(UV)
	$(UV) sync --frozen --python .tools/bin/python
	touch $@

-include scripts/*.mk
