# The peers need PyTorch, so they get an environment of their own.
PEERS := .peers
RETURNS_ARGS ?=

.PHONY: bench-returns bench-gymnasium bench-control_suite

# A standard suite at its standard budget, reported beside the published results.
bench-gymnasium bench-control_suite: bench-%: $(READY)
	$(BIN)/dpi train -m +experiment=$* hydra/launcher=joblib out=runs/$* $(RETURNS_ARGS)
	$(BIN)/dpi report runs/$*

bench-returns: $(READY) $(PEERS)/.ready
	$(BIN)/python scripts/bench_returns.py --peer-python $(PEERS)/bin/python $(RETURNS_ARGS)

$(PEERS)/.ready: | $(UV)
	$(UV) venv --quiet --allow-existing $(PEERS)
	$(UV) pip install --quiet --python $(PEERS)/bin/python sb3-contrib==2.9.2 sbx-rl==0.28.0 "gymnasium[mujoco]"
	touch $@
