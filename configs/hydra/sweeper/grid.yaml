# Hydra's basic sweeper, with `params` that the command line can add to.
defaults: [basic]
params: {}
