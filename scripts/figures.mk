PRESET ?= quick
OUT ?= figures

.PHONY: figure1 figure2 aggregation figures bench-sweeps

# FIGURE_ARGS passes more options: see docs/reproduction.md.
figure1 figure2 aggregation figures: $(READY)
	PYTHONPATH=scripts $(BIN)/python -m figures $@ --preset "$(PRESET)" --out "$(OUT)" $(FIGURE_ARGS)

bench-sweeps: $(READY)
	$(BIN)/python scripts/bench_sweeps.py workers reuse report
