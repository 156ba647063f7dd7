.PHONY: garnet-map imitation-results
HOPPER_EXPERT ?= runs/hopper-expert

garnet-map: $(READY)
	$(BIN)/python scripts/garnet_map.py

imitation-results: $(READY)
	$(BIN)/python scripts/imitation_results.py
	$(BIN)/dpi train env=hopper algo=aggrevated_ilqg seed=100 out=$(HOPPER_EXPERT)
	$(BIN)/python scripts/imitation_results.py $(HOPPER_EXPERT)
