.PHONY: garnet-map garnet-bounds imitation-results
HOPPER_EXPERT ?= runs/hopper-expert

garnet-map: $(READY)
	OPENBLAS_NUM_THREADS=1 $(BIN)/python scripts/garnet_map.py

garnet-bounds: $(READY)
	OPENBLAS_NUM_THREADS=1 $(BIN)/python scripts/garnet_bounds.py

imitation-results: $(READY)
	OPENBLAS_NUM_THREADS=1 $(BIN)/python scripts/imitation_results.py
	$(BIN)/dpi train env=hopper algo=aggrevated_ilqg seed=100 out=$(HOPPER_EXPERT)
	OPENBLAS_NUM_THREADS=1 $(BIN)/python scripts/imitation_results.py $(HOPPER_EXPERT)
