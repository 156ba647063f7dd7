.PHONY: bench-export

# The default policy's shape is all that matters here, so the run is short.
bench-export: $(READY)
	$(BIN)/dpi train --config-dir examples/quadrotor env=quadrotor steps=2000 out=runs/bench-export
	$(BIN)/python scripts/bench_export.py runs/bench-export
